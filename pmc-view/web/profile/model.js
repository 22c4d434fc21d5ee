// The profile as it was counted, in the columns that `page/numbers.rs` wrote.

/** @import { Columns } from "../common/unpack.js" */

export const KERNEL = 1;
export const INLINED = 2;
export const UNNAMED = 4;
export const STATES = ["running", "runnable", "blocked"];

/**
 * Amounts by group and column of time. Those of a stack lie from its start up to the next stack's.
 * @typedef {{ starts: Int32Array, group: Int32Array, column: Int32Array, tag: Int32Array, amount: Float64Array }} Rows
 */

export class Model {
  /**
   * @param {ProfileTables} tables
   * @param {Columns} columns
   */
  constructor(tables, columns) {
    this.tables = tables;
    this.functions = tables.functions;
    this.names = tables.functions.map(({ name }) => name);
    /** A frame's site is 0, or else 1 + twice its instruction's number, and 1 more for a call. */
    this.frames = { function: columns.ids(), flags: columns.ids(), site: columns.ids() };
    /** A member is 0 if it is unknown, and else 1 + its position. */
    this.groups = {
      event: columns.ids(),
      process: columns.ids(),
      thread: columns.ids(),
      cpu: columns.ids(),
      labelSet: columns.ids(),
      state: columns.ids(),
    };

    // Stack 0 is the empty one, and each is followed by those that continue it. The last stands for
    // the samples whose frames are all hidden.
    const rises = columns.ids();
    this.frame = columns.ids();
    this.size = rises.length;
    this.function = this.frame.map((frame) => this.frames.function[frame]);
    this.function[0] = -1;
    this.parent = new Int32Array(this.size);
    /** The next stack that does not continue this one. */
    this.end = new Int32Array(this.size).fill(this.size);
    for (let stack = 1; stack < this.size; stack++) {
      let parent = stack - 1;
      for (let left = rises[stack]; left > 0; left--) {
        this.end[parent] = stack;
        parent = this.parent[parent];
      }
      this.parent[stack] = parent;
    }

    /** Their tag is 1 if they are idle. */
    this.rows = readRows(columns);
    /** The time blocked once more. Their tag is the waker. */
    this.wakings = readRows(columns);
    this.groupTotals = columns.amounts();
    this.hasIdle = this.rows.tag.includes(1);
    this.hasKernel = this.frames.flags.some((flags) => flags & KERNEL);
    this.hasUser = this.frames.flags.subarray(0, -1).some((flags) => !(flags & KERNEL));
  }

  /**
   * The members of a dimension that have samples of an event, the busiest first.
   * @param {Dimension} dimension
   * @param {(group: number) => boolean} takes
   */
  busiest(dimension, takes) {
    const totals = new Float64Array(this.tables.members[dimension].length + 1);
    this.groups[dimension].forEach((member, group) => {
      if (takes(group)) totals[member] += this.groupTotals[group];
    });
    return ranked(totals.subarray(1));
  }
}

/**
 * The positions of the amounts that are not 0, the greatest first.
 * @param {Float64Array} amounts
 */
export function ranked(amounts) {
  const positions = [];
  for (let at = 0; at < amounts.length; at++) if (amounts[at]) positions.push(at);
  return positions.sort((a, b) => amounts[b] - amounts[a]);
}

/**
 * A group or column is told as its distance from the row before, unless an earlier key has changed.
 * @param {Columns} columns
 * @returns {Rows}
 */
function readRows(columns) {
  const lengths = columns.ids();
  const [group, column, tag] = [columns.ids(), columns.ids(), columns.ids()];
  const starts = new Int32Array(lengths.length + 1);
  for (let stack = 0; stack < lengths.length; stack++) {
    starts[stack + 1] = starts[stack] + lengths[stack];
    for (let row = starts[stack] + 1; row < starts[stack + 1]; row++) {
      if (!group[row]) column[row] += column[row - 1];
      group[row] += group[row - 1];
    }
  }
  return { starts, group, column, tag, amount: columns.amounts() };
}
