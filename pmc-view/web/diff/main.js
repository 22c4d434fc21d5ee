// The page of a comparison. Its figures and verdicts come ready-made.

import { Address } from "../common/address.js";
import { byId, element, inputById, showTexts } from "../common/dom.js";
import { Flame, MATCHED, NEUTRAL } from "../common/flame.js";
import { List, nameCell } from "../common/list.js";
import { findNames } from "../common/search.js";
import { listenToShell, pathIn, showChips, showSearch, strayKeys } from "../common/shell.js";
import { load } from "../common/unpack.js";
import { counted } from "../common/words.js";

class Frame {
  /** @type {Frame[]} */
  inner = [];

  /**
   * @param {number} id Its function.
   * @param {number} total
   * @param {string} colour
   * @param {string} words
   */
  constructor(id, total, colour, words) {
    this.function = id;
    this.total = total;
    this.colour = colour;
    this.words = words;
  }

  /** @param {number} least */
  children(least) {
    return this.inner.filter(({ total }) => total >= least).sort((a, b) => a.function - b.function);
  }

  /**
   * The tree in which a path fills the whole width, or `null` if it has no such path.
   * @param {number[]} path
   */
  zoomedTo(path) {
    /** @type {Frame[]} */
    const frames = [this];
    for (const id of path) {
      const next = frames[frames.length - 1].inner.find((frame) => frame.function === id);
      if (!next) return null;
      frames.push(next);
    }
    return frames.reduceRight((inner, outer) =>
      Object.assign(new Frame(outer.function, inner.total, outer.colour, outer.words), { inner: [inner] }),
    );
  }
}

/** @type {DiffTables} */
const tables = (await load()).tables;
const names = tables.functions.map(({ name }) => name);
const root = new Frame(-1, tables.whole[0], NEUTRAL, tables.whole[1]);
const ancestors = [root];
for (const [depth, ...own] of tables.frames) {
  ancestors[depth + 1] = new Frame(...own);
  ancestors[depth].inner.push(ancestors[depth + 1]);
}

const address = new Address(show);
const lastName = (/** @type {number[]} */ path) => names[path[path.length - 1]] ?? "";
/** @type {Flame<Frame>} */
const flame = new Flame(byId("flame"), byId("flame-readout"), {
  zoom: (path) => address.change({ zoom: path.join("."), function: lastName(path) }),
  move: (path) => address.change({ function: lastName(path) }, "cursor"),
});
const list = new List(byId("changes"), {
  move: (index) => address.change({ function: rows[index].name }, "cursor"),
  click: (index) => address.change({ function: rows[index].name }),
});
let rows = tables.rows;
let drawn = { zoom: "", tree: /** @type {Frame | null} */ (root) };

function show() {
  showSearch(address);
  const zoom = address.get("zoom");
  const path = pathIn(zoom, names.length) ?? [-1];
  if (zoom !== drawn.zoom) drawn = { zoom, tree: root.zoomedTo(path) };
  const fault = `The address asks for zoom=${zoom}, which this page does not have. It is not applied.`;
  showTexts("warnings", [...strayKeys(address, ["zoom", "function", "search", "noise"]), ...(drawn.tree ? [] : [fault]), ...tables.warnings]);
  const text = `the flame graph is zoomed to ${lastName(path)}; its figures are still of the whole`;
  showChips(address, zoom && drawn.tree ? [{ text, undo: { zoom: "" } }] : []);
  showTable();
  const matches = findNames(names, address.get("search"));
  const name = (/** @type {Frame} */ frame) => tables.functions[frame.function] ?? { name: "all" };
  const look = {
    name,
    colour: (/** @type {Frame} */ frame) => (matches?.[frame.function] ? MATCHED : frame.colour),
    describe: (/** @type {Frame} */ frame) => `${frame.words}: ${name(frame).name}`,
    chosen: names.indexOf(address.get("function")),
  };
  flame.show(drawn.tree ?? root, look, drawn.tree ? path : []);
}

function showTable() {
  const hidesNoise = address.get("noise") === "no";
  inputById("noise").checked = hidesNoise;
  const matches = findNames(tables.rows.map(({ name }) => name), address.get("search"));
  rows = tables.rows.filter(({ isReal }, at) => (isReal || !hidesNoise) && (matches?.[at] ?? true));
  const numbers = tables.header.slice(0, -1).map((text, at) => ({ text, kind: at ? "count" : "count wide" }));
  const headings = [...numbers, { text: "Verdict", kind: "verdict" }, { text: tables.header[numbers.length], kind: "name" }];
  const rowAt = (/** @type {number} */ index, /** @type {number} */ room) => {
    const row = rows[index];
    const className = !row.isReal ? "noise" : row.sign > 0 ? "grew" : "shrank";
    return { cells: [...row.cells, row.verdict, nameCell(row, room)], properties: { className } };
  };
  const real = rows.filter(({ isReal }) => isReal).length;
  byId("changes-legend").textContent = `${counted(rows.length, "row")}, ${real} beyond noise. ${tables.legend}`;
  const isChosen = (/** @type {Name | undefined} */ row) => row?.name === address.get("function");
  list.show(headings, rows.length, rowAt, isChosen(rows[list.cursor]) ? list.cursor : rows.findIndex(isChosen));
}

byId("status").textContent = tables.verdict;
for (const [title, inputs, contents] of tables.sides) {
  byId("sides").append(element("dt", {}, title), element("dd", {}, element("b", {}, inputs), `: ${contents}`));
}
showTexts("notes", tables.notes);
byId("noise").onchange = () => address.change({ noise: inputById("noise").checked ? "no" : "" });
listenToShell(address, { search: (text) => address.change({ search: text }, "search"), redraw: show });
show();
