// The table of functions.

import { byId } from "../common/dom.js";
import { List, nameCell, shareCell } from "../common/list.js";
import { counted, number, unitHeading } from "../common/words.js";

/** @import { Heading } from "../common/list.js" */
/** @import { Scene } from "./scene.js" */

const SORT_KEYS = ["self", "total", "name", "image"];

export class TableView {
  #scene;
  #list;
  /** @type {number[]} */
  #ids = [];

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const { address, model } = scene;
    const choice = (/** @type {number} */ index) => ({ function: model.names[this.#ids[index]] });
    this.#list = new List(byId("functions"), {
      move: (index) => address.change(choice(index), "cursor"),
      click: (index) => address.change(choice(index)),
      enter: (index) => {
        address.change({ ...choice(index), tab: "code" });
        byId("tab-code").focus();
      },
    });
  }

  show() {
    const scene = this.#scene;
    const { address, model, costs, counts, matches } = scene;
    // A - in front reverses the usual order.
    const sort = address.get("sort");
    const key = SORT_KEYS.find((own) => own === sort.replace("-", "")) ?? "self";
    const isReversed = sort.startsWith("-");
    this.#ids = scene.keep("table", [costs, matches, sort], () => this.#sorted(key, isReversed));
    /** @type {(text: string, kind: string, own: string) => Heading} */
    const sortable = (text, kind, own) => ({
      text,
      kind,
      order: own === key && ((kind === "share") !== isReversed ? "descending" : "ascending"),
      sort: () => address.change({ sort: own === key && !isReversed ? `-${own}` : own }),
    });
    const { unit } = counts.event;
    const headings = [
      sortable("Self", "share", "self"),
      { text: unitHeading(unit), kind: "count" },
      sortable("Total", "share", "total"),
      { text: unitHeading(unit), kind: "count" },
      sortable("Function", "name", "name"),
      sortable("Image", "image", "image"),
    ];
    const rowAt = (/** @type {number} */ index, /** @type {number} */ room) => {
      const id = this.#ids[index];
      const amounts = [costs.self[id], costs.total[id]].flatMap((own) => costCells(scene, own));
      return { cells: [...amounts, nameCell(model.functions[id], room), model.functions[id].image] };
    };
    const found = `${counted(this.#ids.length, "function")}${matches ? " found by the search" : ""}`;
    byId("functions-legend").textContent = `${found}. Self is in the function itself; total includes what it calls.`;
    this.#list.show(headings, this.#ids.length, rowAt, this.#ids.indexOf(scene.chosen));
  }

  /**
   * @param {string} key
   * @param {boolean} isReversed
   */
  #sorted(key, isReversed) {
    const { model, costs, matches } = this.#scene;
    const { self, total } = costs;
    const image = (/** @type {number} */ id) => model.functions[id].image;
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      self: (a, b) => self[b] - self[a] || total[b] - total[a],
      total: (a, b) => total[b] - total[a] || self[b] - self[a],
      // Functions are numbered in the order of their names.
      name: (a, b) => a - b,
      image: (a, b) => Number(image(a) > image(b)) - Number(image(a) < image(b)) || self[b] - self[a],
    };
    const ids = [...total.keys()].filter((id) => total[id] && (matches?.[id] ?? true)).sort(orders[key]);
    return isReversed ? ids.reverse() : ids;
  }
}

/**
 * A share and its amount.
 * @param {Scene} scene
 * @param {number} cost
 */
export function costCells(scene, cost) {
  return [shareCell(cost, scene.counts.total, scene.amount(cost)), number(cost, scene.counts.event.unit)];
}
