// Reads from the address which samples and frames to show.

import { pathIn } from "../common/shell.js";
import { STATES } from "./model.js";

/** @import { Address } from "../common/address.js" */
/** @import { Axis } from "./axis.js" */
/** @import { Model } from "./model.js" */

/** @type {Dimension[]} */
export const DIMENSIONS = ["process", "thread", "cpu"];
/** The keys of the address that choose groups, and those that choose stacks and frames. */
export const GROUP_KEYS = [...DIMENSIONS, "event", "label", "state"];
export const FRAME_KEYS = ["side", "focus", "hide", "zoom", "zoom-up"];
const VIEW_KEYS = ["tab", "search", "function", "line", "in", "sort", "calls", "tracks"];
export const KEYS = [...GROUP_KEYS, ...FRAME_KEYS, "time", "idle", ...VIEW_KEYS];
export const NO_ZOOM = { zoom: "", "zoom-up": "" };

export class Filter {
  /** @type {Chip[]} What is in force. */
  chips = [];
  /** @type {string[]} What the address asks for and the page lacks. */
  faults = [];
  #model;
  #address;

  /**
   * @param {Model} model
   * @param {Axis | null} axis
   * @param {Address} address
   */
  constructor(model, axis, address) {
    this.#model = model;
    this.#address = address;
    const { events, labels } = model.tables;
    const eventNames = events.map(({ name }) => name);
    this.event = this.#read("event", (text) => positionOf(text, eventNames)) ?? Math.max(0, events.findIndex((own) => !own.isEmpty));
    this.hasStates = events[this.event].hasStates;
    this.members = { process: this.#members("process"), thread: this.#members("thread"), cpu: this.#members("cpu") };
    this.label = this.#read("label", (text) => positionOf(text, labels), (own) => labels[own]);
    this.state = this.#read("state", (text) => (this.hasStates ? positionOf(text, STATES) : null), (own) => STATES[own]);
    this.range = this.#read("time", (text) => axis?.parse(text) ?? null, (own) => `time ${axis?.words(own)}`);
    this.hasNoIdle = this.#read("idle", (text) => (text === "no" ? true : null), () => "without idle") ?? false;
    const side = (/** @type {string} */ text) => (text === "kernel" || text === "user" ? text : null);
    this.side = this.#read("side", side, (own) => (own === "user" ? "only user code" : "only the kernel"), NO_ZOOM);
    this.focus = this.#functions("focus", "focus on", {});
    this.hide = this.#functions("hide", "hide", NO_ZOOM);
    this.zoom = this.#path("zoom", (names) => `zoom to ${names.join(" › ")}`);
    this.zoomUp = this.#path("zoom-up", (names) => `zoom to samples in ${names.join(" ‹ ")}`);
  }

  /**
   * @template T
   * @param {string} key
   * @param {(text: string) => T | null} parse
   * @param {(value: T) => string} [describe] It makes the filter a chip.
   * @param {Chip["undo"]} [alsoUndone]
   */
  #read(key, parse, describe, alsoUndone) {
    const text = this.#address.get(key);
    const value = text ? parse(text) : null;
    if (text && value === null) this.#refuse(key, text);
    if (value !== null && describe) this.chips.push({ text: describe(value), undo: { [key]: "", ...alsoUndone } });
    return value;
  }

  /**
   * @param {string} key
   * @param {string} text
   */
  #refuse(key, text) {
    this.faults.push(`The address asks for ${key}=${text}, which this page does not have. It is not applied.`);
  }

  /**
   * The numbers that the chosen members have in groups. A name or an id may stand for several.
   * @param {Dimension} dimension
   */
  #members(dimension) {
    const parse = (/** @type {string} */ text) => {
      const members = this.#model.tables.members[dimension];
      const found = members.flatMap(({ title, aliases }, at) => (title === text || aliases.includes(text) ? at + 1 : []));
      return found.length ? new Set(found) : null;
    };
    return this.#read(dimension, parse, () => `${dimension} ${this.#address.get(dimension).replace(/^cpu /, "")}`);
  }

  /**
   * @param {string} key
   * @param {string} verb
   * @param {Chip["undo"]} alsoUndone
   */
  #functions(key, verb, alsoUndone) {
    const names = this.#address.all(key);
    const ids = [];
    for (const name of names) {
      const id = positionOf(name, this.#model.names);
      if (id === null) {
        this.#refuse(key, name);
        continue;
      }
      ids.push(id);
      this.chips.push({ text: `${verb} ${name}`, undo: { [key]: names.filter((own) => own !== name), ...alsoUndone } });
    }
    return ids;
  }

  /**
   * @param {string} key
   * @param {(names: string[]) => string} describe
   */
  #path(key, describe) {
    const { functions } = this.#model;
    const words = (/** @type {number[]} */ path) => {
      const names = path.map((id) => functions[id].outline ?? functions[id].name);
      const ends = key === "zoom" ? ["…", ...names.slice(-2)] : [names[0], "…", ...names.slice(-1)];
      return describe(names.length > 3 ? ends : names);
    };
    return this.#read(key, (text) => pathIn(text, functions.length), words) ?? [];
  }

  /**
   * Whether it takes the samples of a group.
   * @param {number} group
   * @param {Dimension} [ignored]
   */
  takes(group, ignored) {
    const { groups, tables } = this.#model;
    if (groups.event[group] !== this.event) return false;
    if (this.state !== null && groups.state[group] !== this.state) return false;
    if (this.label !== null && !tables.labelSets[groups.labelSet[group]].includes(this.label)) return false;
    return DIMENSIONS.every((own) => own === ignored || (this.members[own]?.has(groups[own][group]) ?? true));
  }
}

/**
 * @param {string} text
 * @param {string[]} texts
 */
export function positionOf(text, texts) {
  const position = texts.indexOf(text);
  return position < 0 ? null : position;
}
