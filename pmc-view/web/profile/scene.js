// All that follows from the address. Each part is worked out once, when a view first asks for it.

import { findNames } from "../common/search.js";
import { amount, percent } from "../common/words.js";
import { Axis } from "./axis.js";
import { Tree } from "./branches.js";
import { costsBy, matchedTotals } from "./costs.js";
import { Counts, Sight, Totals } from "./counts.js";
import { FRAME_KEYS, Filter, GROUP_KEYS, positionOf } from "./filter.js";

/** @import { Address } from "../common/address.js" */
/** @import { Model } from "./model.js" */

export const TABS = ["flame", "bottom-up", "tree", "functions", "code"];

export class Scene {
  /** @type {Map<string, { inputs: unknown[], value: unknown }>} */
  #kept = new Map();

  /**
   * @param {Model} model
   * @param {Address} address
   */
  constructor(model, address) {
    this.model = model;
    this.address = address;
    this.axis = model.tables.axis && new Axis(model.tables.axis);
  }

  /**
   * What `make` gave last time, unless an input has changed.
   * @template T
   * @param {string} name
   * @param {unknown[]} inputs
   * @param {() => T} make
   */
  keep(name, inputs, make) {
    let kept = this.#kept.get(name);
    if (!kept || kept.inputs.some((input, at) => input !== inputs[at])) {
      kept = { inputs, value: make() };
      this.#kept.set(name, kept);
    }
    return /** @type {T} */ (kept.value);
  }

  get tab() {
    return TABS[positionOf(this.address.get("tab"), TABS) ?? 0];
  }

  /**
   * What the address has for some keys.
   * @param {string[]} keys
   */
  valuesOf(keys) {
    return keys.map((key) => this.address.all(key).join("\n"));
  }

  get counts() {
    const { model } = this;
    const [ofRows, ofFrames] = [this.valuesOf([...GROUP_KEYS, "time"]), this.valuesOf(FRAME_KEYS)];
    return this.keep("counts", [...ofRows, ...ofFrames, this.address.get("idle")], () => {
      const filter = new Filter(model, this.axis, this.address);
      const totals = this.keep("totals", ofRows, () => new Totals(model, filter));
      return new Counts(model, filter, totals, this.keep("sight", ofFrames, () => new Sight(model, filter)));
    });
  }

  /** By function. */
  get costs() {
    const { counts, model } = this;
    return this.keep("costs", [counts], () => costsBy(counts, model.frames.function, model.functions.length));
  }

  /** By function, or `null` without a search. */
  get matches() {
    return this.matchesOf(this.address.get("search"));
  }

  /** @param {string} search */
  matchesOf(search) {
    return this.keep("matches", [search], () => findNames(this.model.names, search));
  }

  /** By stack, or `null` without a search. */
  get matched() {
    const { counts, matches } = this;
    return this.keep("matched", [counts, matches], () => matches && matchedTotals(counts, matches));
  }

  /** @param {boolean} isBottomUp */
  tree(isBottomUp) {
    return this.keep("tree", [this.counts, isBottomUp], () => new Tree(this.counts, isBottomUp));
  }

  /** The function that the address names if it is among those shown, or else the hottest of them; -1 for none. */
  get chosen() {
    const { costs, matches, tab } = this;
    const name = this.address.get("function");
    return this.keep("chosen", [costs, matches, tab, name], () => {
      const isShown = (/** @type {number} */ id) => costs.total[id] > 0 && (matches?.[id] ?? true);
      const named = this.model.names.indexOf(name);
      // Only the table drops what the search does not find.
      if (named >= 0 && (tab === "functions" ? isShown(named) : costs.total[named] > 0)) return named;
      let best = -1;
      for (let id = 0; id < costs.self.length; id++) {
        if (!isShown(id)) continue;
        if (best < 0 || (costs.self[id] - costs.self[best] || costs.total[id] - costs.total[best]) > 0) best = id;
      }
      return best;
    });
  }

  /** @param {number} count */
  amount(count) {
    return amount(count, this.counts.event.unit);
  }

  /**
   * Such as "40.0% (40 samples)".
   * @param {number} count
   */
  share(count) {
    return `${percent(count, this.counts.total)} (${this.amount(count)})`;
  }

  /**
   * Whether a function's row would be in the table.
   * @param {number} id
   */
  isFound(id) {
    return this.matches?.[id] ?? true;
  }
}
