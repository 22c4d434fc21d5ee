/**
 * Which of `names` a search finds, or `null` for an empty search. Case and outer blanks do not count.
 * Names are full of brackets, so it is a regular expression only if no name holds it as text.
 * @param {string[]} names
 * @param {string} search
 */
export function findNames(names, search) {
  const text = search.trim();
  if (!text) return null;
  const literal = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const found = names.map((name) => literal.test(name));
  // A mark such as [unknown] that this profile lacks is still no class of letters.
  if (found.includes(true) || /^\[[a-z ]+\]?$/i.test(text) || literal.source === text) return found;
  try {
    const pattern = new RegExp(text, "i");
    // `^main$` also finds `main @ app`.
    return names.map((name) => pattern.test(name) || (name.includes(" @ ") && pattern.test(name.split(" @ ")[0])));
  } catch {
    return found;
  }
}
