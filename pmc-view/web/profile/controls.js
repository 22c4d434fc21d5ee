// The selectors and the tabs.

import { byId, element, inputById, onKey } from "../common/dom.js";
import { number } from "../common/words.js";
import { DIMENSIONS, NO_ZOOM } from "./filter.js";
import { STATES, ranked } from "./model.js";
import { TABS } from "./scene.js";

/** @import { Scene } from "./scene.js" */

const MAX_OPTIONS = 1000;

export class Controls {
  #scene;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const { address, model } = scene;
    const undone = { event: { state: "" }, process: { thread: "" }, side: NO_ZOOM };
    for (const key of ["event", ...DIMENSIONS, "label", "state", "side"]) {
      const also = undone[/** @type {keyof undone} */ (key)];
      byId(key).onchange = () => address.change({ [key]: inputById(key).value, ...also });
    }
    byId("idle").onchange = () => address.change({ idle: inputById("idle").checked ? "no" : "" });
    byId("event").append(...model.tables.events.map(({ name }) => new Option(name, name)));
    showControl("event", model.tables.events.length > 1);

    for (const tab of TABS) byId(`tab-${tab}`).onclick = () => address.change({ tab });
    onKey(byId("tabs"), ({ key }) => {
      const step = { ArrowLeft: TABS.length - 1, ArrowRight: 1 }[key];
      if (!step) return false;
      address.change({ tab: TABS[(TABS.indexOf(scene.tab) + step) % TABS.length] }, "tabs");
      byId(`tab-${scene.tab}`).focus();
      return true;
    });
  }

  show() {
    const scene = this.#scene;
    const { address, model } = scene;
    const { event, filter } = scene.counts;
    scene.keep("options", [event, address.get("process")], () => this.#fill());
    inputById("event").value = event.name;
    for (const key of [...DIMENSIONS, "label", "state", "side"]) select(key, address.get(key));
    inputById("idle").checked = filter.hasNoIdle;
    showControl("idle", model.hasIdle);
    showControl("side", model.hasKernel && model.hasUser);
    for (const tab of TABS) {
      const isChosen = tab === scene.tab;
      Object.assign(byId(`tab-${tab}`), { ariaSelected: String(isChosen), tabIndex: isChosen ? 0 : -1 });
    }
  }

  /** Offers what has samples of the event, and the threads of the chosen process. */
  #fill() {
    const { model, counts } = this.#scene;
    const { groups, tables } = model;
    const { event, members, hasStates } = counts.filter;
    const isOfEvent = (/** @type {number} */ group) => groups.event[group] === event;
    const isOfProcess = (/** @type {number} */ group) => members.process?.has(groups.process[group]) ?? true;
    for (const dimension of DIMENSIONS) {
      const found = model.busiest(dimension, (group) => isOfEvent(group) && (dimension !== "thread" || isOfProcess(group)));
      if (dimension === "cpu") found.sort((a, b) => a - b);
      fill(dimension, found.map((member) => tables.members[dimension][member].title));
    }
    const totals = new Float64Array(tables.labels.length);
    groups.labelSet.forEach((set, group) => {
      if (isOfEvent(group)) for (const label of tables.labelSets[set]) totals[label] += model.groupTotals[group];
    });
    // A label that every sample has chooses nothing.
    const labels = ranked(totals).filter((label) => totals[label] < counts.whole);
    fill("label", labels.map((label) => tables.labels[label]), 1);
    fill("state", hasStates ? STATES : []);
  }
}

/**
 * @param {string} id
 * @param {boolean} isShown
 */
function showControl(id, isShown) {
  /** @type {HTMLElement} */ (byId(id).parentElement).hidden = !isShown;
}

/**
 * @param {string} id
 * @param {string[]} values
 * @param {number} least With fewer, there is nothing to choose.
 */
function fill(id, values, least = 2) {
  const options = values.slice(0, MAX_OPTIONS).map((value) => new Option(value, value));
  if (values.length > MAX_OPTIONS) {
    const more = `${number(values.length - MAX_OPTIONS, "samples")} more: add ${id}=… to the address`;
    options.push(element("option", { disabled: true }, more));
  }
  byId(id).replaceChildren(new Option("all", ""), ...options);
  showControl(id, values.length >= least);
}

/**
 * @param {string} id
 * @param {string} value The address may have one that was not offered.
 */
function select(id, value) {
  const selector = inputById(id);
  selector.value = value;
  if (selector.value !== value) selector.append(new Option(value, value, false, true));
}
