// The timeline: the sum, a track for each CPU or thread, and the choice of a range.

import { byId, element, inputById, onKey, penFor } from "../common/dom.js";
import { List } from "../common/list.js";
import { number } from "../common/words.js";
import { GROUP_KEYS } from "./filter.js";
import { STATE_COLOURS } from "./flame_view.js";
import { STATES, ranked } from "./model.js";
import { MAX_TRACKS, Tracks } from "./tracks.js";

/** @import { Axis } from "./axis.js" */
/** @import { Scene } from "./scene.js" */

const SUM_HEIGHT = 44;
const TRACK_HEIGHT = 15;
const TICK_WIDTH = 80;
const MAX_MARKERS = 200;
/** It reads well on a light and on a dark ground. */
const BUSY_COLOUR = "#4c86e0";

export class Timeline {
  #scene;
  #axis;
  #list;
  /** The column that the keys have reached, and where a range that they stretch began. */
  #column = 0;
  #anchor = 0;
  /** The title of the thread that ended the wait under the pointer. */
  #waker = "";

  /**
   * @param {Scene} scene
   * @param {Axis} axis
   */
  constructor(scene, axis) {
    this.#scene = scene;
    this.#axis = axis;
    this.#list = new List(byId("tracks"), {
      move: (track) => this.#tell(track, this.#column),
      click: (track, { target }) => {
        if (target instanceof Element && target.matches(".name")) this.#chooseTrack(track);
      },
      enter: (track) => this.#chooseTrack(track),
    });
    byId("track-kind").onchange = () => scene.address.change({ tracks: inputById("track-kind").value });
    onKey(byId("sum"), (event) => this.#press(event, -1));
    onKey(this.#list.window, (event) => this.#press(event, this.#list.cursor));
    this.#listenToPointer();
  }

  /** @returns {Dimension} */
  get #dimension() {
    const { address, model, counts } = this.#scene;
    const { members, isSystemWide } = model.tables;
    const wanted = address.get("tracks") || (isSystemWide && !counts.filter.hasStates ? "cpu" : "thread");
    return members.cpu.length && (wanted === "cpu" || !members.thread.length) ? "cpu" : "thread";
  }

  get #tracks() {
    const { counts } = this.#scene;
    const dimension = this.#dimension;
    const inputs = [counts.fates, dimension, ...this.#scene.valuesOf(GROUP_KEYS)];
    return this.#scene.keep("tracks", inputs, () => new Tracks(counts, dimension, this.#axis.columns));
  }

  /** @param {number} track */
  #titleOf(track) {
    return this.#scene.model.tables.members[this.#dimension][this.#tracks.members[track]].title;
  }

  /** @param {number} track */
  #chooseTrack(track) {
    const { address } = this.#scene;
    const title = this.#titleOf(track);
    address.change({ [this.#dimension]: address.get(this.#dimension) === title ? "" : title });
  }

  /**
   * @param {number[] | null} range
   * @param {string} [gesture]
   */
  #chooseRange(range, gesture) {
    this.#scene.address.change({ time: range ? this.#axis.text(range) : "" }, gesture);
    this.#shade(this.#scene.counts.range);
  }

  /**
   * @param {KeyboardEvent} event
   * @param {number} track
   */
  #press({ key, shiftKey }, track) {
    const { columns } = this.#axis;
    const page = Math.ceil(columns / 10);
    const ofSum = { Home: -columns, End: columns, PageUp: -page, PageDown: page };
    const step = { ArrowLeft: -1, ArrowRight: 1, ...(track < 0 && ofSum) }[key];
    if (step) {
      this.#column = Math.max(0, Math.min(columns - 1, this.#column + step));
      if (shiftKey) this.#chooseRange(rangeOf(this.#anchor, this.#column), "range");
      else this.#anchor = this.#column;
      this.#tell(track, this.#column);
      return true;
    }
    if (key === "Enter") this.#chooseRange(rangeOf(this.#column, this.#column));
    else if (key === "Backspace" || key === "Delete") this.#chooseRange(null);
    else return false;
    return true;
  }

  #listenToPointer() {
    const area = byId("chart");
    const columnAt = (/** @type {PointerEvent} */ { clientX }) => {
      const { left, width } = byId("sum").getBoundingClientRect();
      return Math.max(0, Math.min(this.#axis.columns - 1, Math.floor(((clientX - left) / width) * this.#axis.columns)));
    };
    /** @type {{ column: number, x: number } | null} */
    let start = null;
    area.onpointerdown = (event) => {
      if (event.button !== 0 || !(event.target instanceof HTMLCanvasElement)) return;
      start = { column: columnAt(event), x: event.clientX };
      area.setPointerCapture(event.pointerId);
    };
    area.onpointermove = (event) => {
      if (start) return this.#shade(rangeOf(start.column, columnAt(event)));
      if (!(event.target instanceof HTMLCanvasElement)) return;
      this.#tell(event.target.id === "sum" ? -1 : this.#list.indexAt(event), columnAt(event));
    };
    area.onpointerup = (event) => {
      if (!start) return;
      this.#column = columnAt(event);
      this.#anchor = start.column;
      this.#chooseRange(Math.abs(event.clientX - start.x) > 3 ? rangeOf(start.column, this.#column) : null);
      start = null;
    };
    area.onpointercancel = () => {
      start = null;
      this.#shade(this.#scene.counts.range);
    };
  }

  /** @param {number[]} range */
  #shade([from, to]) {
    byId("before").style.width = this.#position(from);
    byId("after").style.left = this.#position(to);
  }

  /** @param {number} edge */
  #position(edge) {
    return `${(100 * edge) / this.#axis.columns}%`;
  }

  /**
   * Says what a track did in a column, and who woke it.
   * @param {number} track -1 for the sum.
   * @param {number} column
   */
  #tell(track, column) {
    const scene = this.#scene;
    const tracks = this.#tracks;
    const cells = [...tracks.of(track).subarray(column * tracks.states, (column + 1) * tracks.states)];
    const byState = cells.flatMap((own, state) => (own ? `${STATES[state]} ${scene.amount(own)}` : []));
    const amounts = tracks.states > 1 ? byState.join(", ") || "nothing" : scene.amount(cells[0]);
    const { wakers } = scene.model.tables;
    const woken = new Float64Array(wakers.length);
    scene.counts.forEachWaking((group, own, waker, amount) => {
      if (own === column && track >= 0 && tracks.trackOf[group] === track) woken[waker] += amount;
    });
    const waker = wakers[ranked(woken)[0]];
    const where = `${this.#axis.words([column, column + 1])}${track < 0 ? "" : `, ${this.#titleOf(track)}`}`;
    byId("time-readout").textContent = `${where}: ${amounts}${waker ? `; woken by ${waker.thread} in ${waker.place}` : ""}`;
    Object.assign(byId("needle").style, { left: this.#position(column), width: this.#position(1) });
    if (this.#waker === (waker?.thread ?? "")) return;
    this.#waker = waker?.thread ?? "";
    for (const row of this.#list.window.querySelectorAll(".row")) {
      row.classList.toggle("waker", row.firstChild?.textContent === this.#waker);
    }
  }

  show() {
    const scene = this.#scene;
    const { members } = scene.model.tables;
    const tracks = this.#tracks;
    inputById("track-kind").value = this.#dimension;
    byId("track-kind").hidden = !members.cpu.length || !members.thread.length;
    byId("tracks").hidden = tracks.members.length === 0;
    const { width } = byId("sum").getBoundingClientRect();
    this.#shade(scene.counts.range);
    scene.keep("time-cursor", scene.valuesOf(["time"]), () => this.#followRange());
    scene.keep("timeline", [tracks, width], () => {
      this.#drawTicks(width);
      drawTrack(/** @type {HTMLCanvasElement} */ (byId("sum")), tracks, -1, width);
      const chosen = scene.counts.filter.members[this.#dimension];
      const rowAt = (/** @type {number} */ track) => {
        const canvas = element("canvas", {});
        drawTrack(canvas, tracks, track, width);
        const isTaken = chosen?.has(tracks.members[track] + 1) ?? true;
        return { cells: [this.#titleOf(track), canvas], properties: { className: isTaken ? "" : "left-out" } };
      };
      const headings = [{ text: "", kind: "name" }, { text: "", kind: "track" }];
      const first = tracks.members.findIndex((member) => chosen?.has(member + 1));
      this.#list.show(headings, tracks.members.length, rowAt, first < 0 ? this.#list.cursor : first);
      const what = tracks.states > 1 ? "Running is orange, runnable purple and blocked blue" : "Busy time";
      const more = `The ${number(MAX_TRACKS, "samples")} busiest of ${number(tracks.count, "samples")} tracks. `;
      byId("time-readout").textContent = `${tracks.count > MAX_TRACKS ? more : ""}${what}. Drag to choose a range; click for all.`;
      this.#waker = "";
    });
  }

  /** The keys go on from a range that the address has brought. */
  #followRange() {
    const { range } = this.#scene.counts.filter;
    if (range && String(range) !== String(rangeOf(this.#anchor, this.#column))) [this.#anchor, this.#column] = [range[0], range[1] - 1];
  }

  /** @param {number} width */
  #drawTicks(width) {
    const axis = this.#axis;
    const placed = (/** @type {number} */ edge, /** @type {string} */ text) => {
      const label = element("span", {}, text);
      label.style.left = this.#position(edge);
      return label;
    };
    const every = [1, 2, 5, 10, 20, 50, 100, 200].find((own) => (own * width) / axis.columns > TICK_WIDTH) ?? 400;
    const ticks = [];
    for (let edge = 0; edge < axis.columns; edge += every) ticks.push(placed(edge, axis.tick(edge)));
    byId("ticks").replaceChildren(...ticks);
    // A label that is cut reads as another number.
    const last = ticks[ticks.length - 1];
    if (last.offsetLeft + last.offsetWidth > width) last.remove();
    const markers = (this.#scene.model.tables.axis?.markers ?? []).slice(0, MAX_MARKERS);
    byId("markers").replaceChildren(...markers.map(([at, value]) => placed(axis.edgeAt(at), `0x${value.toString(16)}`)));
  }
}

/**
 * The range that holds two columns.
 * @param {number} one
 * @param {number} other
 */
function rangeOf(one, other) {
  return [Math.min(one, other), Math.max(one, other) + 1];
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Tracks} tracks
 * @param {number} track -1 for the sum. All others have one scale.
 * @param {number} width
 */
function drawTrack(canvas, tracks, track, width) {
  const height = track < 0 ? SUM_HEIGHT : TRACK_HEIGHT;
  const pen = penFor(canvas, width, height);
  const cells = tracks.of(track);
  const scale = height / (track < 0 ? tracks.peakOf(cells) : tracks.peak);
  const edge = (/** @type {number} */ column) => Math.round((column * canvas.width) / tracks.columns) / devicePixelRatio;
  const floors = new Float64Array(tracks.columns).fill(height);
  for (let state = 0; state < tracks.states; state++) {
    pen.fillStyle = tracks.states > 1 ? `rgb(${STATE_COLOURS[state].join(" ")})` : BUSY_COLOUR;
    for (let column = 0; column < tracks.columns; column++) {
      const amount = cells[column * tracks.states + state];
      if (!amount) continue;
      const own = Math.max(tracks.states > 1 ? 0 : 1, amount * scale);
      floors[column] -= own;
      pen.fillRect(edge(column), floors[column], Math.max(edge(column + 1) - edge(column), 0.5), own);
    }
  }
}
