// A list of any length with a cursor. Only the rows in sight are elements.

import { element, onKey } from "./dom.js";
import { fitName } from "./fit.js";
import { percent } from "./words.js";

const LETTER_WIDTH = 7.2;
const SPARE_ROWS = 4;

/**
 * @typedef {object} Heading
 * @property {string} text
 * @property {string} kind The class of its cells.
 * @property {"ascending" | "descending" | false} [order]
 * @property {() => void} [sort]
 *
 * @typedef {object} Row
 * @property {(HTMLElement | string)[]} cells
 * @property {Partial<HTMLElement>} [properties]
 *
 * @typedef {object} Actions
 * @property {(index: number) => void} [move] The keys moved the cursor.
 * @property {(index: number, event: MouseEvent) => void} [click]
 * @property {(index: number) => void} [enter]
 */

export class List {
  cursor = 0;
  length = 0;
  #head = element("div", { className: "head" });
  #body = element("div", { className: "body" });
  /** @type {Heading[]} */
  #headings = [];
  /** @type {(index: number, room: number) => Row} */
  #rowAt = () => ({ cells: [] });
  #id;

  /**
   * @param {HTMLElement} box Its `title` moves to the list's label, and its `data-role` to its role.
   * @param {Actions} actions
   */
  constructor(box, { move, click, enter }) {
    this.#id = box.id;
    const role = box.dataset.role ?? "listbox";
    this.window = element("div", { className: "window", tabIndex: 0, role, ariaLabel: box.title }, this.#body);
    box.title = "";
    box.classList.add("list");
    box.append(this.#head, this.window);
    this.window.onscroll = () => this.draw();
    // Drawing replaces the rows, so a press may end on another element than it began on.
    this.window.onclick = (event) => {
      const index = this.indexAt(event);
      if (index < 0) return;
      this.moveTo(index);
      (click ?? enter ?? move)?.(index, event);
      this.#revealCursor();
    };
    onKey(this.window, ({ key }) => {
      if (!this.length) return false;
      if (key === "Enter" && enter) {
        enter(this.cursor);
        return true;
      }
      const page = Math.max(1, Math.floor(this.window.clientHeight / this.#rowHeight()) - 1);
      const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[key];
      if (!step) return false;
      this.moveTo(this.cursor + step);
      move?.(this.cursor);
      this.#revealCursor();
      return true;
    });
  }

  #rowHeight() {
    return parseFloat(getComputedStyle(this.window).getPropertyValue("--row"));
  }

  /**
   * The row under the pointer, or -1.
   * @param {MouseEvent} event
   */
  indexAt({ clientY }) {
    const index = Math.floor((clientY - this.#body.getBoundingClientRect().top) / this.#rowHeight());
    return index >= 0 && index < this.length ? index : -1;
  }

  /**
   * @param {Heading[]} headings
   * @param {number} length
   * @param {(index: number, room: number) => Row} rowAt It gets the letters that a name has room for.
   * @param {number} cursor
   */
  show(headings, length, rowAt, cursor) {
    this.#showHeadings(headings);
    this.length = length;
    this.#rowAt = rowAt;
    this.#body.style.height = `calc(${length} * var(--row))`;
    const top = cursor * this.#rowHeight();
    const { scrollTop, clientHeight } = this.window;
    // A row that comes into sight by a jump is shown with its surroundings.
    if (top + this.#rowHeight() < scrollTop || top > scrollTop + clientHeight) this.window.scrollTop = top - clientHeight / 2;
    this.moveTo(cursor);
  }

  /** Scrolls the page, where a panel may have covered the cursor. */
  #revealCursor() {
    if (this.window.closest("aside")) return;
    this.#body.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  /**
   * The buttons stay, so that the one just pressed keeps the focus.
   * @param {Heading[]} headings
   */
  #showHeadings(headings) {
    if (!this.#head.children.length) {
      this.#head.append(...headings.map(({ kind, sort }) => element(sort ? "button" : "span", { className: kind })));
    }
    this.#headings = headings;
    headings.forEach(({ text, order, sort }, index) => {
      const arrow = order ? { ascending: " ▲", descending: " ▼" }[order] : "";
      Object.assign(this.#head.children[index], { textContent: text + arrow, onclick: sort });
    });
  }

  /** @param {number} index */
  moveTo(index) {
    this.cursor = Math.max(0, Math.min(this.length - 1, index));
    const height = this.#rowHeight();
    const { scrollTop, clientHeight } = this.window;
    const top = this.cursor * height;
    this.window.scrollTop = Math.min(top, Math.max(scrollTop, top + height - clientHeight));
    this.draw();
  }

  draw() {
    const height = this.#rowHeight();
    const { scrollTop, clientHeight } = this.window;
    const room = Math.floor((this.#head.querySelector(".name")?.clientWidth ?? 0) / LETTER_WIDTH) - 1;
    const first = Math.max(0, Math.floor(scrollTop / height) - SPARE_ROWS);
    const end = Math.min(this.length, Math.ceil((scrollTop + clientHeight) / height) + SPARE_ROWS);
    const rows = [];
    for (let index = first; index < end; index++) rows.push(this.#drawRow(index, room));
    this.#body.replaceChildren(...rows);
    this.window.setAttribute("aria-activedescendant", `${this.#id}-${this.cursor}`);
  }

  /**
   * @param {number} index
   * @param {number} room
   */
  #drawRow(index, room) {
    const { cells, properties } = this.#rowAt(index, room);
    const made = cells.map((own, column) => {
      const cell = typeof own === "string" ? element("span", { title: own }, own) : own;
      cell.classList.add(...this.#headings[column].kind.split(" "));
      return cell;
    });
    const role = this.window.role === "tree" ? "treeitem" : "option";
    const row = element("div", { id: `${this.#id}-${index}`, role, ...properties }, ...made);
    row.classList.add("row");
    row.ariaSelected = String(index === this.cursor);
    row.ariaPosInSet = String(index + 1);
    row.ariaSetSize = String(this.length);
    row.style.top = `calc(${index} * var(--row))`;
    return row;
  }
}

/**
 * A share in words and as a bar.
 * @param {number} part
 * @param {number} whole
 * @param {string} title
 */
export function shareCell(part, whole, title) {
  const cell = element("span", { title }, percent(part, whole));
  cell.style.setProperty("--share", `${(100 * part) / (whole || 1)}%`);
  return cell;
}

/**
 * @param {Name} own
 * @param {number} room
 */
export function nameCell(own, room) {
  return element("span", { title: own.name }, fitName(own, Math.max(room, 12)));
}
