// The busy time in each column, in all and for each CPU or thread.

import { TAKEN } from "./counts.js";
import { STATES } from "./model.js";

/** @import { Counts } from "./counts.js" */

export const MAX_TRACKS = 1000;

export class Tracks {
  /**
   * Tracks ignore the choice among themselves, so that the others stay in sight.
   * @param {Counts} counts
   * @param {Dimension} dimension
   * @param {number} columns
   */
  constructor(counts, dimension, columns) {
    const { model, filter, fates, takesGroup } = counts;
    const takes = Array.from(model.groupTotals, (_, group) => filter.takes(group, dimension));
    const members = model.busiest(dimension, (group) => takes[group]);
    this.count = members.length;
    this.members = members.slice(0, MAX_TRACKS);
    // A list of members is in the order of their names and ids.
    if (dimension === "cpu" || filter.hasStates) this.members.sort((a, b) => a - b);
    const trackOfMember = new Map(this.members.map((member, track) => [member + 1, track]));
    /** By group; -1 for none. */
    this.trackOf = model.groups[dimension].map((member, group) => (takes[group] ? (trackOfMember.get(member) ?? -1) : -1));

    this.columns = columns;
    /** @type {number} */
    this.states = filter.hasStates ? STATES.length : 1;
    const { states, trackOf } = this;
    const sum = new Float64Array(columns * states);
    const cells = new Float64Array(this.members.length * sum.length);
    const { stack, group, column, tag, amount } = model.rows;
    const { state } = model.groups;
    for (let row = 0; row < stack.length; row++) {
      if (fates[stack[row]] !== TAKEN || tag[row]) continue;
      const cell = column[row] * states + state[group[row]];
      if (takesGroup[group[row]]) sum[cell] += amount[row];
      if (trackOf[group[row]] >= 0) cells[trackOf[group[row]] * sum.length + cell] += amount[row];
    }
    /** By column, and then by state. */
    this.sum = sum;
    this.cells = cells;
    this.peak = this.peakOf(cells);
  }

  /** @param {number} track -1 for the sum. */
  of(track) {
    return track < 0 ? this.sum : this.cells.subarray(track * this.sum.length, (track + 1) * this.sum.length);
  }

  /**
   * The most that any column has.
   * @param {Float64Array} cells
   */
  peakOf(cells) {
    let peak = 1;
    for (let at = 0; at < cells.length; at += this.states) {
      let height = 0;
      for (let state = 0; state < this.states; state++) height += cells[at + state];
      peak = Math.max(peak, height);
    }
    return peak;
  }
}
