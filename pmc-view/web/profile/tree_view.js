// The call tree, from the outermost frames inwards.

import { byId, element, onKey } from "../common/dom.js";
import { List, nameCell } from "../common/list.js";
import { unitHeading } from "../common/words.js";
import { matchedTotals } from "./costs.js";
import { costCells } from "./table_view.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./scene.js" */

/** A branch starts open if it has this share of all, or of what the search finds. */
const OPEN_SHARE = 0.1;
const INDENT_IN_LETTERS = 1.5;

/** @typedef {{ branch: Branch, parent: Line | null, depth: number, path: string, isOpen: boolean | null }} Line */

export class TreeView {
  #scene;
  #list;
  /** @type {Line[]} */
  #lines = [];
  /** @type {Map<string, boolean>} The paths that the user has opened or closed. */
  #opened = new Map();
  /** The path that was opened to show the chosen function. */
  #revealed = "";
  #changes = 0;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    this.#list = new List(byId("tree"), {
      move: (index) => this.#choose(index, "cursor"),
      click: (index, { target }) => {
        const isOnHandle = target instanceof Element && target.matches(".handle");
        if (isOnHandle || this.#lines[index].isOpen === false) this.#toggle(index);
        this.#choose(index, "");
      },
      enter: (index) => scene.address.change({ zoom: this.#lines[index].path }),
    });
    onKey(this.#list.window, ({ key }) => {
      const { cursor } = this.#list;
      const line = this.#lines[cursor];
      if (!line || (key !== "ArrowLeft" && key !== "ArrowRight")) return false;
      const isInwards = key === "ArrowRight";
      if (line.isOpen === !isInwards) this.#toggle(cursor);
      else if (isInwards && line.isOpen) this.#list.moveTo(cursor + 1);
      else if (!isInwards && line.parent) this.#list.moveTo(this.#lines.indexOf(line.parent));
      this.#choose(this.#list.cursor, "cursor");
      return true;
    });
  }

  /**
   * @param {number} index
   * @param {string} gesture
   */
  #choose(index, gesture) {
    const { address, model } = this.#scene;
    address.change({ function: model.names[this.#lines[index].branch.function] }, gesture);
  }

  /** @param {number} index */
  #toggle(index) {
    const { path, isOpen } = this.#lines[index];
    this.#opened.set(path, !isOpen);
    this.#changes++;
    this.show(path);
  }

  /**
   * Opens the heaviest path to the chosen function, and returns it. A branch that the user has
   * closed opens only for a function that the address names.
   */
  #reveal() {
    const { address, chosen, counts, model } = this.#scene;
    const amounts = matchedTotals(counts, model.names.map((_, id) => id === chosen));
    const path = [];
    for (let branch = this.#scene.tree(false).root; branch.function !== chosen; path.push(branch.function)) {
      if (address.get("function") === model.names[chosen]) this.#opened.delete(path.join("."));
      const children = branch.children(0).map((child) => ({ child, amount: child.sum(amounts) }));
      if (!children.length) break;
      branch = children.reduce((best, own) => (own.amount > best.amount ? own : best)).child;
    }
    this.#changes++;
    return (this.#revealed = path.join("."));
  }

  /** @param {string} [wanted] The path to put the cursor on. */
  show(wanted) {
    const scene = this.#scene;
    const { counts, model, matches, chosen } = scene;
    const before = this.#lines[this.#list.cursor];
    const grown = () => scene.keep("lines", [counts, matches, this.#changes], () => this.#grow());
    const stays = before?.branch.function === chosen && grown().some((line) => line.path === before.path);
    const path = wanted ?? (stays ? before.path : this.#reveal());
    const lines = (this.#lines = grown());
    const cursor = lines.reduce((last, line, at) => (`${path}.`.startsWith(`${line.path}.`) ? at : last), 0);
    const count = { text: unitHeading(counts.event.unit), kind: "count" };
    const headings = [{ text: "Total", kind: "share" }, count, { text: "Self", kind: "share" }, count];
    const rowAt = (/** @type {number} */ index, /** @type {number} */ room) => {
      const { branch, depth, isOpen } = lines[index];
      // However deep the tree is, half of the room stays for the name.
      const deepest = lines[this.#list.cursor].depth + 2;
      const indent = Math.max(0, depth - Math.max(0, deepest - room / 2 / INDENT_IN_LETTERS)) * INDENT_IN_LETTERS;
      const name = nameCell(model.functions[branch.function], Math.floor(room - indent - 2));
      name.prepend(element("span", { className: "handle" }, isOpen === null ? "" : isOpen ? "▾" : "▸"));
      name.style.paddingLeft = `${indent * 0.5}em`;
      const amounts = [branch.total, branch.sum(counts.all.self)].flatMap((own) => costCells(scene, own));
      const properties = {
        className: matches?.[branch.function] ? "match" : "",
        ariaLevel: String(depth + 1),
        ariaExpanded: isOpen === null ? null : String(isOpen),
      };
      return { cells: [...amounts, name, model.functions[branch.function].image], properties };
    };
    const names = [{ text: "Function", kind: "name" }, { text: "Image", kind: "image" }];
    this.#list.show([...headings, ...names], lines.length, rowAt, cursor);
  }

  #grow() {
    const { counts, matches, matched } = this.#scene;
    /** @type {Line[]} */
    const lines = [];
    /** @type {(branch: Branch, parent: Line | null) => Line[]} The smallest first. */
    const linesUnder = (branch, parent) => {
      const children = branch.children(0).sort((a, b) => a.total - b.total || b.function - a.function);
      const depth = parent ? parent.depth + 1 : 0;
      const lead = parent ? `${parent.path}.` : "";
      return children.map((child) => ({ branch: child, parent, depth, path: lead + child.function, isOpen: null }));
    };
    const pending = linesUnder(this.#scene.tree(false).root, null);
    for (let line; (line = pending.pop()); ) {
      const { branch, path } = line;
      lines.push(line);
      if (branch.sum(counts.all.self) === branch.total) continue;
      const startsOpen = matched?.[0]
        ? !matches?.[branch.function] && branch.sum(matched) >= OPEN_SHARE * matched[0]
        : branch.total >= OPEN_SHARE * counts.total;
      line.isOpen = this.#opened.get(path) ?? (startsOpen || this.#revealed.startsWith(`${path}.`));
      if (line.isOpen) for (const child of linesUnder(branch, line)) pending.push(child);
    }
    return lines;
  }
}
