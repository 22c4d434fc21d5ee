// The flame graphs of a profile, top-down and bottom-up.

import { byId } from "../common/dom.js";
import { Flame, MATCHED, NEUTRAL } from "../common/flame.js";
import { INLINED, KERNEL, STATES, UNNAMED } from "./model.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./scene.js" */

/** Those of running, runnable and blocked, as in the SVG. */
export const STATE_COLOURS = [
  [245, 150, 60],
  [200, 120, 220],
  [90, 160, 240],
];

export class FlameView {
  #scene;
  /** @type {Flame<Branch>} */
  #flame;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const { address, model } = scene;
    const last = (/** @type {number[]} */ path) => model.names[path[path.length - 1]] ?? "";
    this.#flame = new Flame(byId("flame"), byId("flame-readout"), {
      zoom: (path) => address.change({ [scene.tab === "flame" ? "zoom" : "zoom-up"]: path.join("."), function: last(path) }),
      move: (path) => address.change({ function: last(path) }, "cursor"),
    });
  }

  show() {
    const scene = this.#scene;
    const { counts, model, matches } = scene;
    const tree = scene.tree(scene.tab === "bottom-up");
    const byState = (/** @type {Branch} */ branch) =>
      counts.byState.map((own) => (branch === tree.root ? own.total[0] : branch.sum(own[tree.measure])));
    const colour = (/** @type {Branch} */ branch) => {
      if (branch === tree.root) return NEUTRAL;
      if (matches?.[branch.function]) return MATCHED;
      if (counts.filter.hasStates) return colourOfStates(byState(branch));
      return colourOfCode(model.names[branch.function], model.frames.flags[model.frame[branch.reached[0]]]);
    };
    const name = (/** @type {Branch} */ branch) => model.functions[branch.function] ?? { name: "all", image: "" };
    const describe = (/** @type {Branch} */ branch) => {
      const states = byState(branch).map((own, state) => (own ? `, ${STATES[state]} ${scene.amount(own)}` : ""));
      const { name: text, image } = name(branch);
      return `${scene.share(branch.total)}${states.join("")}: ${text}${image && ` in ${image}`}`;
    };
    const direction = tree.isBottomUp ? "Sampled functions are at the top, with their callers below. " : "";
    const colours = counts.filter.hasStates
      ? "Running is orange, runnable purple, blocked blue, and a mix paler."
      : "The kernel is blue, inlined code paler, and code without a name greyer.";
    byId("flame-legend").textContent = `${direction}${colours} Click zooms in, and Esc out.`;
    const zoom = tree.isBottomUp ? counts.filter.zoomUp : counts.filter.zoom;
    this.#flame.show(tree.root, { name, colour, describe, chosen: scene.chosen }, zoom);
  }
}

/**
 * @param {string} name
 * @param {number} flags
 */
function colourOfCode(name, flags) {
  let hash = 7;
  for (let at = 0; at < Math.min(name.length, 40); at++) hash = (hash * 31 + name.charCodeAt(at)) % 997;
  const hue = (flags & KERNEL ? 198 : 14) + (hash % 30);
  return `hsl(${hue} ${flags & UNNAMED ? 22 : 88}% ${flags & INLINED ? 82 : 66}%)`;
}

/**
 * That of the greatest, and paler as its share falls.
 * @param {number[]} amounts
 */
function colourOfStates(amounts) {
  const most = Math.max(...amounts);
  const share = most / amounts.reduce((a, b) => a + b);
  return `rgb(${STATE_COLOURS[amounts.indexOf(most)].map((own) => own * share + 235 * (1 - share)).join(" ")})`;
}
