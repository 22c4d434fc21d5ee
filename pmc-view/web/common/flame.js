// A flame graph on a canvas, with its root at the top. It draws only the levels in sight.

import { element, onKey, penFor } from "./dom.js";
import { fitName } from "./fit.js";

const LEVEL_HEIGHT = 18;
const FLAME_LETTER_WIDTH = 6.4;
/** Beyond so many boxes, levels are laid out only as they come into sight. */
const EAGER_BOXES = 20_000;
export const NEUTRAL = "#c8ccd2";
export const MATCHED = "#e65ce6";

/**
 * @template T
 * @typedef {{ branch: T, parent: Box<T> | null, level: number, x: number, width: number }} Box
 */

/**
 * @template T
 * @typedef {object} Look
 * @property {(branch: T) => Name} name
 * @property {(branch: T) => string} colour
 * @property {(branch: T) => string} describe
 * @property {number} chosen The function to underline, or -1.
 */

/** @template {Branching<T>} T */
export class Flame {
  /** @type {Box<T>[][]} */
  #levels = [];
  #boxes = 0;
  /** @type {Box<T> | null} */
  #cursor = null;
  /** @type {Look<T> | null} */
  #look = null;
  #canvas = element("canvas", {});
  #spacer = element("div", {}, this.#canvas);
  #window;
  #readout;

  /**
   * @param {HTMLElement} window
   * @param {HTMLElement} readout
   * @param {{ zoom: (path: number[]) => void, move: (path: number[]) => void }} actions
   */
  constructor(window, readout, { zoom, move }) {
    this.#window = window;
    this.#readout = readout;
    window.append(this.#spacer);
    window.onscroll = window.onfocus = window.onblur = () => this.#draw();
    this.#canvas.onmousemove = (event) => this.#tell(this.#boxAt(event));
    this.#canvas.onmouseleave = () => this.#tell(this.#cursor);
    this.#canvas.onclick = (event) => {
      const box = this.#boxAt(event);
      if (!box) return;
      this.#cursor = box;
      zoom(pathOf(box));
    };
    onKey(window, ({ key }) => {
      if (!this.#cursor) return false;
      if (key === "Enter") {
        zoom(pathOf(this.#cursor));
        return true;
      }
      if (!key.startsWith("Arrow")) return false;
      const next = this.#neighbour(this.#cursor, key);
      if (!next) return true;
      this.#moveTo(next);
      move(pathOf(this.#cursor));
      return true;
    });
  }

  /**
   * @param {T} root
   * @param {Look<T>} look
   * @param {number[]} zoom A new picture has its cursor at the end of this path.
   */
  show(root, look, zoom) {
    this.#look = look;
    const width = this.#window.clientWidth;
    const old = this.#levels[0]?.[0];
    if (old?.branch === root && old.width === width) return this.#draw();
    let cursor = /** @type {Box<T>} */ ({ branch: root, parent: null, level: 0, x: 0, width });
    this.#levels = [[cursor]];
    this.#boxes = 0;
    this.#layOut(zoom.length + 1);
    for (const id of zoom) cursor = this.#childrenOf(cursor).find((box) => box.branch.function === id) ?? cursor;
    this.#moveTo(cursor);
  }

  /** @param {number} wanted The number of levels. */
  #layOut(wanted) {
    const [[root]] = this.#levels;
    const scale = root.width / (root.branch.total || 1);
    for (let last = this.#levels[this.#levels.length - 1]; last.length; ) {
      if (this.#levels.length > wanted && this.#boxes > EAGER_BOXES) break;
      /** @type {Box<T>[]} */
      const next = [];
      for (const parent of last) {
        let { x } = parent;
        for (const branch of parent.branch.children(1 / scale)) {
          next.push({ branch, parent, level: parent.level + 1, x, width: branch.total * scale });
          x += branch.total * scale;
        }
      }
      this.#boxes += next.length;
      this.#levels.push(next);
      last = next;
    }
    this.#spacer.style.height = `${this.#levels.length * LEVEL_HEIGHT}px`;
  }

  /** @param {Box<T>} parent */
  #childrenOf(parent) {
    return (this.#levels[parent.level + 1] ?? []).filter((box) => box.parent === parent);
  }

  /**
   * @param {Box<T>} box
   * @param {string} key
   * @returns {Box<T> | null | undefined}
   */
  #neighbour(box, key) {
    if (key === "ArrowUp") return box.parent;
    if (key === "ArrowDown") return this.#childrenOf(box).sort((a, b) => b.width - a.width)[0];
    const level = this.#levels[box.level];
    return level[level.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
  }

  /** @param {Box<T>} box */
  #moveTo(box) {
    this.#cursor = box;
    const { scrollTop, clientHeight } = this.#window;
    const top = box.level * LEVEL_HEIGHT;
    // What it calls should be in sight too.
    this.#window.scrollTop = Math.min(top - LEVEL_HEIGHT, Math.max(scrollTop, top - clientHeight / 2));
    this.#draw();
    this.#tell(box);
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const level = this.#levels[Math.floor((offsetY + this.#window.scrollTop) / LEVEL_HEIGHT)];
    return level?.find(({ x, width }) => offsetX >= x && offsetX < x + width) ?? null;
  }

  /** @param {Box<T> | null} box */
  #tell(box) {
    this.#readout.textContent = this.#canvas.title = (box && this.#look?.describe(box.branch)) ?? "";
  }

  #draw() {
    const look = this.#look;
    if (!look) return;
    const { scrollTop, clientWidth, clientHeight } = this.#window;
    const end = Math.ceil((scrollTop + clientHeight) / LEVEL_HEIGHT);
    this.#layOut(end + 1);
    const pen = penFor(this.#canvas, clientWidth, Math.min(clientHeight, this.#levels.length * LEVEL_HEIGHT));
    pen.translate(0, -scrollTop);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    for (const { branch, level, x, width } of this.#levels.slice(scrollTop / LEVEL_HEIGHT, end).flat()) {
      const y = level * LEVEL_HEIGHT;
      pen.fillStyle = look.colour(branch);
      pen.fillRect(x, y, width - 0.5, LEVEL_HEIGHT - 1);
      pen.fillStyle = "#111";
      if (level && branch.function === look.chosen) pen.fillRect(x, y + LEVEL_HEIGHT - 3, width - 0.5, 2);
      const room = Math.floor((width - 6) / FLAME_LETTER_WIDTH);
      if (room >= 3) pen.fillText(fitName(look.name(branch), room), x + 3, y + LEVEL_HEIGHT / 2, width - 5);
    }
    if (this.#cursor && this.#window.matches(":focus")) {
      const { level, x, width } = this.#cursor;
      pen.lineWidth = 2;
      pen.strokeStyle = "#0b3fb5";
      pen.strokeRect(x + 1, level * LEVEL_HEIGHT + 1, Math.max(1, width - 2.5), LEVEL_HEIGHT - 3);
    }
  }
}

/**
 * The functions from the root to a box.
 * @template {Branching<T>} T
 * @param {Box<T>} box
 */
function pathOf(box) {
  const path = [];
  for (let own = box; own.parent; own = own.parent) path.push(own.branch.function);
  return path.reverse();
}
