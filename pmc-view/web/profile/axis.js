// The edges of the columns of time, as words and back.

export class Axis {
  #axis;

  /** @param {TimeAxis} axis */
  constructor(axis) {
    this.#axis = axis;
    this.columns = axis.columns;
  }

  /** @param {number} edge */
  #seconds(edge) {
    return +(this.#axis.start + edge * this.#axis.step).toFixed(6);
  }

  /** @param {number} seconds */
  edgeAt(seconds) {
    return (seconds - this.#axis.start) / this.#axis.step;
  }

  /** @param {number} edge */
  tick(edge) {
    return this.#axis.clock?.[edge][0] ?? `${this.#seconds(edge)} s`;
  }

  /**
   * A range as `--time` takes it.
   * @param {number[]} range
   */
  text(range) {
    return range.map((edge) => this.#axis.clock?.[edge][1] ?? this.#seconds(edge)).join("..");
  }

  /** @param {number[]} range */
  words(range) {
    return this.text(range) + (this.#axis.clock ? "" : " s");
  }

  /**
   * The whole columns that cover a range of `--time`, or `null` if it is none or lies outside.
   * @param {string} text
   */
  parse(text) {
    const ends = text.split("..");
    if (ends.length !== 2) return null;
    const from = ends[0] ? Math.max(0, Math.floor(this.#edgeOf(ends[0], 0) + 1e-3)) : 0;
    const to = ends[1] ? Math.min(this.columns, Math.ceil(this.#edgeOf(ends[1], from) - 1e-3)) : this.columns;
    return from < to ? [from, to] : null;
  }

  /**
   * @param {string} text Seconds, or a clock time with or without its date.
   * @param {number} after A clock time without a date is the first from this edge on.
   */
  #edgeOf(text, after) {
    const { clock, step } = this.#axis;
    if (!text.includes(":")) return this.edgeAt(Number(text.replace(/s$/, "")));
    if (!clock?.[after]) return NaN;
    const exact = clock.findIndex(([, moment]) => moment === text);
    if (exact >= 0) return exact;
    // The reader's time zone may not be the writer's, so both are read as if they were in UTC.
    const inSeconds = (/** @type {string} */ moment) => Date.parse(`${moment.replace(/[+-]\d\d:\d\d$/, "")}Z`) / 1000;
    const start = clock[after][1];
    if (text.includes("T")) return after + (inSeconds(text) - inSeconds(start)) / step;
    const sameDay = inSeconds(`${start.split("T")[0]}T${text.replace(/^\d:/, "0$&")}`) - inSeconds(start);
    const nextDay = after + (sameDay + 86_400) / step;
    return sameDay < 0 && (after > 0 || nextDay <= this.columns) ? nextDay : after + sameDay / step;
  }
}
