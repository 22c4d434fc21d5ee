// What a filter leaves of each stack.

import { KERNEL, STATES } from "./model.js";

/** @import { Filter } from "./filter.js" */
/** @import { Model, Rows } from "./model.js" */

/** What becomes of the samples of a stack. */
const DROPPED = 0;
const OUTSIDE_ZOOM = 1;
export const TAKEN = 2;

/** @typedef {{ self: Float64Array, total: Float64Array }} Amounts By stack. */

/** The rows of the chosen groups and times, added up by stack. This is the slow part of most changes. */
export class Totals {
  /**
   * @param {Model} model
   * @param {Filter} filter
   */
  constructor(model, filter) {
    this.takesGroup = new Uint8Array(model.groupTotals.length).map((_, group) => Number(filter.takes(group)));
    this.range = filter.range ?? [0, model.tables.axis?.columns ?? 1];
    this.idle = new Float64Array(model.size);
    /** By state. */
    this.busy = (filter.hasStates ? STATES : [""]).map((_, state) => {
      const takes = this.takesGroup.map((isTaken, group) => isTaken & Number(model.groups.state[group] === state));
      return addRows(model.rows, takes, this.range, this.idle);
    });
  }
}

/**
 * Returns the busy amounts, and adds the others to `idle`.
 * @param {Rows} rows
 * @param {Uint8Array} takes By group.
 * @param {number[]} range
 * @param {Float64Array} idle
 */
function addRows({ starts, group, column, tag, amount }, takes, [from, to], idle) {
  const busy = new Float64Array(idle.length);
  for (let stack = 0, row = 0; stack < busy.length; stack++) {
    let sum = 0;
    for (const end = starts[stack + 1]; row < end; row++) {
      // Without branches, which the processor could not predict.
      const isTaken = takes[group[row]] & ((from - 1 - column[row]) >>> 31) & ((column[row] - to) >>> 31);
      if (tag[row]) idle[stack] += isTaken * amount[row];
      else sum += isTaken * amount[row];
    }
    busy[stack] = sum;
  }
  return busy;
}

/** Which stacks and frames the filter shows. */
export class Sight {
  /**
   * @param {Model} model
   * @param {Filter} filter
   */
  constructor(model, filter) {
    /** Each stack without the hidden frames at its end. */
    this.shown = withoutHidden(model, filter);
    this.fates = fatesOf(model, filter, this.shown);
  }
}

export class Counts {
  /** What there is without the zoom. */
  unzoomed = 0;
  idle = 0;

  /**
   * @param {Model} model
   * @param {Filter} filter
   * @param {Totals} totals
   * @param {Sight} sight
   */
  constructor(model, filter, { takesGroup, range, busy, idle }, { shown, fates }) {
    this.model = model;
    this.filter = filter;
    this.event = model.tables.events[filter.event];
    this.takesGroup = takesGroup;
    this.range = range;
    this.shown = shown;
    this.fates = fates;
    /** The amount of the whole event. */
    this.whole = model.groupTotals.reduce((sum, own, at) => sum + (model.groups.event[at] === filter.event ? own : 0), 0);

    const selves = busy.map(() => new Float64Array(model.size));
    busy.forEach((own, state) => this.#add(own, selves[state]));
    if (model.hasIdle && !filter.hasNoIdle) this.idle = this.#add(idle, selves[0]);
    this.byState = filter.hasStates ? selves.map((self) => this.#withTotals(self)) : [];
    const [first, ...others] = selves;
    const sum = others.length ? first.map((own, stack) => own + others[0][stack] + others[1][stack]) : first;
    this.all = this.#withTotals(sum);
    /** What shares are of. */
    this.total = this.all.total[0];
  }

  /**
   * Gives the amount of each stack that is taken to what is shown of it, and returns their sum.
   * @param {Float64Array} amounts
   * @param {Float64Array} self
   */
  #add(amounts, self) {
    const { fates, shown } = this;
    let passed = 0;
    let taken = 0;
    for (let stack = 0; stack < amounts.length; stack++) {
      if (fates[stack] !== DROPPED) passed += amounts[stack];
      if (fates[stack] !== TAKEN) continue;
      taken += amounts[stack];
      self[shown[stack] || self.length - 1] += amounts[stack];
    }
    this.unzoomed += passed;
    return taken;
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
    const { starts, group, column, tag, amount } = this.model.wakings;
    for (let stack = 0; stack < this.fates.length; stack++) {
      if (this.fates[stack] !== TAKEN) continue;
      for (let row = starts[stack]; row < starts[stack + 1]; row++) visit(group[row], column[row], tag[row], amount[row], stack);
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
