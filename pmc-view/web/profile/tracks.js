// The busy time in each column, in all and for each CPU or thread.

import { TAKEN } from "./counts.js";
import { STATES } from "./model.js";

/** @import { Counts } from "./counts.js" */
/** @import { Rows } from "./model.js" */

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
    const length = columns * this.states;
    // One more track gathers the groups that count for the sum and have none.
    const rest = this.members.length;
    const offsets = this.trackOf.map((track, group) => {
      if (track < 0 && !takesGroup[group]) return -1;
      return (track < 0 ? rest : track) * length + model.groups.state[group];
    });
    /** By track, column and state. */
    this.cells = new Float64Array((rest + 1) * length);
    addCells(model.rows, fates, offsets, this.states, this.cells);
    this.peak = this.peakOf(this.cells.subarray(0, rest * length));
    this.sum = new Float64Array(length);
    for (let track = 0; track <= rest; track++) {
      if (track < rest && filter.members[dimension]?.has(this.members[track] + 1) === false) continue;
      for (let at = 0; at < length; at++) this.sum[at] += this.cells[track * length + at];
    }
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

/**
 * @param {Rows} rows
 * @param {Uint8Array} fates
 * @param {Int32Array} offsets By group: its first cell, or -1.
 * @param {number} states
 * @param {Float64Array} cells
 */
function addCells({ starts, group, column, tag, amount }, fates, offsets, states, cells) {
  for (let stack = 0; stack < fates.length; stack++) {
    if (fates[stack] !== TAKEN) continue;
    for (let row = starts[stack], end = starts[stack + 1]; row < end; row++) {
      const offset = offsets[group[row]];
      if (offset >= 0 && !tag[row]) cells[offset + column[row] * states] += amount[row];
    }
  }
}
