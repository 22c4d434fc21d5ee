// The panel about the chosen function: its callers, its callees, and who ended its waits.

import { byId, element, inputById } from "../common/dom.js";
import { List, nameCell, shareCell } from "../common/list.js";
import { number } from "../common/words.js";
import { callsOf } from "./costs.js";
import { stacksWith } from "./counts.js";
import { NO_ZOOM } from "./filter.js";
import { ranked } from "./model.js";

/** @import { Heading } from "../common/list.js" */
/** @import { Scene } from "./scene.js" */

const SIDES = /** @type {const} */ (["callers", "callees"]);

export class Details {
  #scene;
  #lists;
  #wakers;
  /** @type {Record<string, number[]>} The functions or wakers in each list. */
  #ids = {};

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const { address, model } = scene;
    const goTo = (/** @type {number} */ id) => {
      const isFound = scene.tab !== "functions" || scene.isFound(id);
      address.change({ function: model.names[id], ...(isFound ? {} : { search: "" }) });
    };
    this.#lists = SIDES.map((side) => new List(byId(side), { enter: (index) => goTo(this.#ids[side][index]) }));
    this.#wakers = new List(byId("wakers"), {
      enter: (index) => {
        const { thread } = model.tables.wakers[this.#ids.wakers[index]];
        if (!model.tables.members.thread.some(({ title }) => title === thread)) return;
        address.change({ thread, process: "", label: "", state: "", function: "", focus: "", ...NO_ZOOM });
      },
    });
    const withChosen = (/** @type {string} */ key) => [...new Set([...address.all(key), model.names[scene.chosen]])];
    byId("focus").onclick = () => address.change({ focus: withChosen("focus"), function: model.names[scene.chosen] });
    byId("hide").onclick = () => address.change({ hide: withChosen("hide"), function: "", ...NO_ZOOM });
    byId("show-code").onclick = () => address.change({ tab: "code", function: model.names[scene.chosen] });
    byId("close").onclick = () => {
      address.change({ function: "" });
      byId(`tab-${scene.tab}`).focus();
    };
  }

  show() {
    const scene = this.#scene;
    const { address, counts, costs, chosen, model } = scene;
    byId("details").hidden = chosen < 0;
    // On a narrow screen, a function that was asked for covers the bottom of the views.
    byId("details").classList.toggle("asked", address.get("function") === model.names[chosen] && scene.tab !== "code");
    if (chosen < 0) return;
    const { name, image } = model.functions[chosen];
    Object.assign(byId("chosen"), { textContent: name, title: name });
    const shares = `Self ${scene.share(costs.self[chosen])}, total ${scene.share(costs.total[chosen])}`;
    const asked = address.get("function");
    const instead = asked && asked !== name ? `. ${asked} is not among those shown, so this is the hottest that is.` : "";
    byId("chosen-costs").textContent = (image ? `${shares}, in ${image}` : shares) + instead;
    // The last function stands for samples whose frames are all hidden.
    for (const id of ["focus", "hide", "show-code"]) inputById(id).disabled = chosen === model.functions.length - 1;
    const calls = scene.keep("calls", [counts, chosen], () => callsOf(counts, chosen));
    const key = address.get("calls") === "self" ? "self" : "total";
    /** @type {(text: string, own: string) => Heading} */
    const sortable = (text, own) => {
      return { text, kind: "share", order: own === key && "descending", sort: () => address.change({ calls: own }) };
    };
    SIDES.forEach((side, at) => {
      const own = calls[side];
      const ids = scene.keep(side, [calls, key], () => ranked(own.total).sort((a, b) => own[key][b] - own[key][a]));
      const cursor = ids === this.#ids[side] ? this.#lists[at].cursor : 0;
      this.#ids[side] = ids;
      const title = `${side === "callers" ? "Callers" : "Callees"} (${number(ids.length, "samples")})`;
      const headings = [sortable("Self", "self"), sortable("Total", "total"), { text: title, kind: "name" }];
      const rowAt = (/** @type {number} */ index, /** @type {number} */ room) => {
        const cells = [own.self, own.total].map((all) => this.#share(all[ids[index]]));
        return { cells: [...cells, nameCell(model.functions[ids[index]], room)] };
      };
      this.#lists[at].show(headings, ids.length, rowAt, cursor);
    });
    this.#showWakers();
  }

  /** @param {number} cost */
  #share(cost) {
    return shareCell(cost, this.#scene.counts.total, this.#scene.amount(cost));
  }

  #showWakers() {
    const scene = this.#scene;
    const { counts, chosen, model } = scene;
    const { totals, ids } = scene.keep("wakers", [counts, chosen], () => {
      const totals = new Float64Array(model.tables.wakers.length);
      const has = stacksWith(model, chosen);
      const [from, to] = counts.range;
      counts.forEachWaking((group, column, waker, amount, stack) => {
        if (has[stack] && counts.takesGroup[group] && column >= from && column < to) totals[waker] += amount;
      });
      return { totals, ids: ranked(totals) };
    });
    this.#ids.wakers = ids;
    byId("wakers").hidden = ids.length === 0;
    const headings = [{ text: "Waits", kind: "share" }, { text: `Woken by (${ids.length})`, kind: "name" }];
    const rowAt = (/** @type {number} */ index) => {
      const { thread, place, stack } = model.tables.wakers[ids[index]];
      const words = element("span", { title: `${thread}: ${stack}` }, thread, element("br", {}), element("small", {}, place));
      return { cells: [this.#share(totals[ids[index]]), words] };
    };
    this.#wakers.show(headings, ids.length, rowAt, 0);
  }
}
