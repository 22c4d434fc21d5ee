// Adds up the rows that a filter takes.

import { KERNEL, STATES } from "./model.js";

/** @import { Filter } from "./filter.js" */
/** @import { Model } from "./model.js" */

/** What becomes of the samples of a stack. */
const DROPPED = 0;
const OUTSIDE_ZOOM = 1;
export const TAKEN = 2;

/** @typedef {{ self: Float64Array, total: Float64Array }} Amounts By stack. */

export class Counts {
  /**
   * @param {Model} model
   * @param {Filter} filter
   */
  constructor(model, filter) {
    this.model = model;
    this.filter = filter;
    this.event = model.tables.events[filter.event];
    /** Each stack without the hidden frames at its end. */
    this.shown = withoutHidden(model, filter);
    this.fates = fatesOf(model, filter, this.shown);
    this.takesGroup = Uint8Array.from(model.groupTotals, (_, group) => Number(filter.takes(group)));
    this.range = filter.range ?? [0, model.tables.axis?.columns ?? 1];
    /** The amount of the whole event. */
    this.whole = model.groupTotals.reduce((sum, own, at) => sum + (model.groups.event[at] === filter.event ? own : 0), 0);

    const selves = Array.from({ length: filter.hasStates ? STATES.length : 1 }, () => new Float64Array(model.size));
    const { unzoomed, idle } = this.#addRows(selves);
    this.unzoomed = unzoomed;
    this.idle = idle;
    this.byState = filter.hasStates ? selves.map((self) => this.#withTotals(self)) : [];
    const [first, ...others] = selves;
    const sum = others.length ? first.map((own, stack) => own + others[0][stack] + others[1][stack]) : first;
    this.all = this.#withTotals(sum);
    /** What shares are of. */
    this.total = this.all.total[0];
  }

  /** @param {Float64Array[]} selves By state. */
  #addRows(selves) {
    const { model, fates, shown, takesGroup } = this;
    const { stack, group, column, tag, amount } = model.rows;
    const { state } = model.groups;
    const [from, to] = this.range;
    const { hasNoIdle } = this.filter;
    let unzoomed = 0;
    let idle = 0;
    for (let row = 0; row < stack.length; row++) {
      const fate = fates[stack[row]];
      if (fate === DROPPED || !takesGroup[group[row]] || column[row] < from || column[row] >= to) continue;
      if (tag[row] && hasNoIdle) continue;
      unzoomed += amount[row];
      if (fate === OUTSIDE_ZOOM) continue;
      if (tag[row]) idle += amount[row];
      selves[state[group[row]]][shown[stack[row]] || model.size - 1] += amount[row];
    }
    return { unzoomed, idle };
  }

  /**
   * @param {Float64Array} self
   * @returns {Amounts}
   */
  #withTotals(self) {
    const { parent } = this.model;
    const total = self.slice();
    for (let stack = total.length - 1; stack > 0; stack--) total[parent[stack]] += total[stack];
    return { self, total };
  }

  /**
   * Visits the time blocked that it takes, at any time and whatever its group.
   * @param {(group: number, column: number, waker: number, amount: number, stack: number) => void} visit
   */
  forEachWaking(visit) {
    const { stack, group, column, tag, amount } = this.model.wakings;
    for (let row = 0; row < stack.length; row++) {
      if (this.fates[stack[row]] === TAKEN) visit(group[row], column[row], tag[row], amount[row], stack[row]);
    }
  }
}

/**
 * @param {Model} model
 * @param {Filter} filter
 */
function withoutHidden({ size, parent, frame, frames }, { hide, side }) {
  const isHidden = frames.flags.map((flags, own) => {
    const isOfOtherSide = side && (side === "kernel") !== Boolean(flags & KERNEL);
    return Number(isOfOtherSide || hide.includes(frames.function[own]));
  });
  const shown = new Int32Array(size);
  for (let stack = 1; stack < size - 1; stack++) {
    shown[stack] = isHidden[frame[stack]] ? shown[parent[stack]] : stack;
  }
  shown[size - 1] = size - 1;
  return shown;
}

/**
 * @param {Model} model
 * @param {Filter} filter
 * @param {Int32Array} shown
 */
function fatesOf(model, { focus, side, zoom, zoomUp }, shown) {
  const { size, parent, frame, frames } = model;
  const fates = new Uint8Array(size).fill(TAKEN);
  // A zoom to [hidden] is to the stacks of which nothing is shown.
  const leafOf = (/** @type {number} */ stack) => shown[stack] || size - 1;
  if (zoom.length) {
    // How much of the path each stack has followed, or -1 if it has left it.
    const followed = new Int32Array(size);
    for (let stack = 1; stack < size; stack++) {
      const before = followed[shown[parent[stack]]];
      const goesOn = model.function[stack] === zoom[before];
      followed[stack] = before < 0 || before === zoom.length ? before : goesOn ? before + 1 : -1;
    }
    for (let stack = 1; stack < size; stack++) if (followed[leafOf(stack)] !== zoom.length) fates[stack] = OUTSIDE_ZOOM;
  }
  for (let stack = 1; stack < size && zoomUp.length; stack++) {
    let followed = 0;
    for (let at = leafOf(stack); model.function[at] === zoomUp[followed]; at = shown[parent[at]]) followed++;
    if (followed < zoomUp.length) fates[stack] = OUTSIDE_ZOOM;
  }
  for (const id of focus) {
    const has = stacksWith(model, id);
    for (let stack = 1; stack < size; stack++) if (!has[stack]) fates[stack] = DROPPED;
  }
  for (let stack = 1; stack < size && side; stack++) {
    if ((side === "kernel") !== Boolean(frames.flags[frame[stack]] & KERNEL)) fates[stack] = DROPPED;
  }
  return fates;
}

/**
 * Which stacks have a function.
 * @param {Model} model
 * @param {number} id
 */
export function stacksWith(model, id) {
  const has = new Uint8Array(model.size);
  for (let stack = model.function.indexOf(id); stack > 0; stack = model.function.indexOf(id, model.end[stack])) {
    has.fill(1, stack, model.end[stack]);
  }
  return has;
}
