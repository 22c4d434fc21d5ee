// Shares and amounts, rounded as the command line rounds them.

/**
 * It never rounds something to nothing, or a part to the whole.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  if (part > 0 && share < 0.05) return "<0.1%";
  return `${(part < whole ? Math.min(share, 99.9) : share).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count, "samples")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * An amount for a column whose heading says what is counted.
 * @param {number} count
 * @param {Unit} unit
 */
export function number(count, unit) {
  if (unit === "millionths") return String(+(count / 1e6).toFixed(6));
  if (unit !== "ns") return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
  const power = [9, 6, 3].find((power) => count >= 10 ** power);
  if (!power) return count ? `${Math.round(count)} ns` : "0";
  const scaled = count / 10 ** power;
  return `${scaled.toFixed(scaled < 10 ? 2 : scaled < 100 ? 1 : 0)} ${["µs", "ms", "s"][power / 3 - 1]}`;
}

/**
 * Such as "2 samples" or "1.20 s".
 * @param {number} count
 * @param {Unit} unit
 */
export function amount(count, unit) {
  return unit === "ns" || unit === "millionths" ? number(count, unit) : counted(count, unit.slice(0, -1));
}

/**
 * What a column of amounts is headed by.
 * @param {Unit} unit
 */
export function unitHeading(unit) {
  return unit === "ns" ? "time" : unit === "millionths" ? "count" : unit;
}
