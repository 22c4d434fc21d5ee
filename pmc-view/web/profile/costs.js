// The self and total cost of functions, of their calls, and of anything else that frames stand for.

/** @import { Counts } from "./counts.js" */

/** @typedef {{ self: Float64Array, total: Float64Array }} Costs By key. */

/** Adds up stacks that come in their order. A sample counts once, however deep a recursion goes. */
class Sums {
  #counts;
  /** By key: the stacks before this one continue a stack whose total has been added. */
  #covered;

  /**
   * @param {Counts} counts
   * @param {number} keys
   */
  constructor(counts, keys) {
    this.#counts = counts;
    this.#covered = new Int32Array(keys);
    this.self = new Float64Array(keys);
    this.total = new Float64Array(keys);
  }

  /**
   * @param {number} key
   * @param {number} stack
   */
  add(key, stack) {
    const { all, model } = this.#counts;
    this.self[key] += all.self[stack];
    if (stack < this.#covered[key]) return;
    this.total[key] += all.total[stack];
    this.#covered[key] = model.end[stack];
  }
}

/**
 * @param {Counts} counts
 * @param {Int32Array} keyOfFrame
 * @param {number} keys
 * @returns {Costs}
 */
export function costsBy(counts, keyOfFrame, keys) {
  const { shown, all, model } = counts;
  const sums = new Sums(counts, keys);
  for (let stack = 1; stack < model.size; ) {
    if (all.total[stack] && shown[stack] === stack) sums.add(keyOfFrame[model.frame[stack]], stack);
    stack = all.total[stack] ? stack + 1 : model.end[stack];
  }
  return sums;
}

/**
 * A function's cost when called by each of its callers, and that of each callee when called by it.
 * @param {Counts} counts
 * @param {number} id
 * @returns {{ callers: Costs, callees: Costs }}
 */
export function callsOf(counts, id) {
  const { shown, all, model } = counts;
  const callers = new Sums(counts, model.functions.length);
  const callees = new Sums(counts, model.functions.length);
  for (let stack = 1; stack < model.size; stack++) {
    if (!all.total[stack] || shown[stack] !== stack) continue;
    const caller = model.function[shown[model.parent[stack]]];
    if (model.function[stack] === id && caller >= 0) callers.add(caller, stack);
    if (caller === id) callees.add(model.function[stack], stack);
  }
  return { callers, callees };
}

/**
 * For each stack, the part of its total that has a match in its last frame or further in.
 * @param {Counts} counts
 * @param {boolean[]} matches By function.
 */
export function matchedTotals({ shown, all, model }, matches) {
  const matched = new Float64Array(model.size);
  for (let stack = model.size - 1; stack > 0; stack--) {
    if (!all.total[stack]) continue;
    if (shown[stack] === stack && matches[model.function[stack]]) matched[stack] = all.total[stack];
    matched[model.parent[stack]] += matched[stack];
  }
  return matched;
}
