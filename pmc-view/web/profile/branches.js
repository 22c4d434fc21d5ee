// The trees of callees and of callers. A branch grows only when it is looked at.

/** @import { Counts } from "./counts.js" */

/** The stacks that have one path of functions, from the outermost inwards or from the sampled one outwards. */
export class Branch {
  total = 0;
  /** @type {number[]} The stacks whose amounts it adds up. */
  origins = [];
  /** @type {number[]} For each of them, the stack whose last frame is this branch's. */
  reached = [];
  #tree;

  /**
   * @param {Tree} tree
   * @param {number} id Its function.
   */
  constructor(tree, id) {
    this.#tree = tree;
    this.function = id;
  }

  /**
   * In the order of their names.
   * @param {number} least
   */
  children(least) {
    return this.#tree.grow(this, least);
  }

  /** @param {Float64Array} amounts By stack. */
  sum(amounts) {
    let sum = 0;
    for (const stack of this.origins) sum += amounts[stack];
    return sum;
  }
}

export class Tree {
  #counts;
  /** By function, and empty between calls of `grow`. */
  #sums;
  /** @type {(Branch | undefined)[]} */
  #branches;

  /**
   * @param {Counts} counts
   * @param {boolean} isBottomUp
   */
  constructor(counts, isBottomUp) {
    this.#counts = counts;
    this.#sums = new Float64Array(counts.model.functions.length);
    this.#branches = new Array(counts.model.functions.length).fill(undefined);
    this.isBottomUp = isBottomUp;
    /** @type {"self" | "total"} What makes a branch's width. */
    this.measure = isBottomUp ? "self" : "total";
    this.root = new Branch(this, -1);
    this.root.total = counts.total;
  }

  /**
   * @param {Branch} branch
   * @param {number} least
   */
  grow(branch, least) {
    const { origins, reached } = this.isBottomUp ? this.#outwards(branch) : this.#inwards(branch);
    const functionOf = this.#counts.model.function;
    const amounts = this.#counts.all[this.measure];
    const sums = this.#sums;
    const ids = [];
    for (let at = 0; at < origins.length; at++) {
      const id = functionOf[reached[at]];
      if (!sums[id]) ids.push(id);
      sums[id] += amounts[origins[at]];
    }
    const children = ids.filter((id) => sums[id] >= least).map((id) => new Branch(this, id));
    for (const child of children) {
      child.total = sums[child.function];
      this.#branches[child.function] = child;
    }
    for (let at = 0; at < origins.length; at++) {
      const child = this.#branches[functionOf[reached[at]]];
      child?.origins.push(origins[at]);
      child?.reached.push(reached[at]);
    }
    for (const id of ids) {
      sums[id] = 0;
      this.#branches[id] = undefined;
    }
    return children.sort((a, b) => a.function - b.function);
  }

  /** @param {Branch} branch */
  #inwards(branch) {
    const { shown, all, model } = this.#counts;
    const next = [];
    for (const stack of branch === this.root ? [0] : branch.origins) {
      for (let inner = stack + 1; inner < model.end[stack]; ) {
        const isHidden = shown[inner] !== inner;
        if (all.total[inner] && !isHidden) next.push(inner);
        inner = all.total[inner] && isHidden ? inner + 1 : model.end[inner];
      }
    }
    return { origins: next, reached: next };
  }

  /** @param {Branch} branch */
  #outwards(branch) {
    const { shown, all, model } = this.#counts;
    const origins = [];
    if (branch === this.root) {
      for (let stack = 1; stack < model.size; stack++) if (all.self[stack]) origins.push(stack);
      return { origins, reached: origins };
    }
    const reached = [];
    for (let at = 0; at < branch.origins.length; at++) {
      const caller = shown[model.parent[branch.reached[at]]];
      if (!caller) continue;
      origins.push(branch.origins[at]);
      reached.push(caller);
    }
    return { origins, reached };
  }
}
