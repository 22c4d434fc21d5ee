// The source lines and instructions of the chosen function.

import { byId, element, inputById } from "../common/dom.js";
import { List, shareCell } from "../common/list.js";
import { costsBy } from "./costs.js";

/** @import { Scene } from "./scene.js" */

/** @typedef {{ self: Float64Array, calls: Float64Array }} Hits By instruction or line. */

export class CodeView {
  #scene;
  #lines;
  #instructions;
  /** @type {Listing | undefined} */
  #listing;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    const choose = (/** @type {number} */ line, gesture = "") => {
      const source = this.#listing?.lines[line];
      if (source) scene.address.change({ function: scene.model.names[scene.chosen], line: placeOf(source) }, gesture);
    };
    const lineOf = (/** @type {number} */ index) => this.#listing?.instructions[index][2] ?? -1;
    this.#lines = new List(byId("lines"), { move: (line) => choose(line, "cursor"), click: (line) => choose(line) });
    this.#instructions = new List(byId("instructions"), {
      move: (index) => choose(lineOf(index), "cursor"),
      click: (index) => choose(lineOf(index)),
    });
    byId("copy").onchange = () => scene.address.change({ function: scene.model.names[scene.chosen], in: inputById("copy").value });
  }

  show() {
    const scene = this.#scene;
    const { counts, chosen, model } = scene;
    const hits = scene.keep("hits", [counts], () => this.#hits());
    const copies = scene.keep("copies", [hits, chosen], () => this.#copies(hits));
    const before = this.#listing;
    const listing = copies.find((own) => model.names[own.function] === scene.address.get("in")) ?? copies[0];
    this.#listing = listing;
    byId("listing").hidden = !listing;
    /** @type {HTMLElement} */ (byId("copy").parentElement).hidden = copies.length < 2;
    if (!listing) {
      byId("code-legend").textContent = `${model.names[chosen] ?? "Nothing"} has no code here. ${model.tables.code.absence}`;
      return;
    }
    byId("copy").replaceChildren(...copies.map(({ function: id }) => new Option(model.names[id], model.names[id])));
    inputById("copy").value = model.names[listing.function];

    const end = listing.first + listing.instructions.length;
    const own = { self: hits.self.subarray(listing.first, end), calls: hits.calls.subarray(listing.first, end) };
    const byLine = { self: new Float64Array(listing.lines.length), calls: new Float64Array(listing.lines.length) };
    let whole = 0;
    listing.instructions.forEach(([, , line], at) => {
      whole += own.self[at] + own.calls[at];
      if (line < 0) return;
      byLine.self[line] += own.self[at];
      byLine.calls[line] += own.calls[at];
    });
    byId("code-legend").textContent = this.#legend(listing, whole);

    const named = listing.lines.findIndex((line) => placeOf(line) === scene.address.get("line"));
    const isOwn = this.#isOfChosen(listing);
    const hottest = hottestOf(own, (at) => (named < 0 ? isOwn(at) : listing.instructions[at][2] === named));
    const line = named < 0 ? (listing.instructions[hottest]?.[2] ?? -1) : named;
    const { cursor } = this.#instructions;
    const stays = listing === before && (hottest < 0 || (named >= 0 && listing.instructions[cursor][2] === named));
    const shares = (/** @type {Hits} */ all, /** @type {number} */ at) =>
      [all.self[at], all.calls[at]].map((part) => (part ? shareCell(part, whole, scene.amount(part)) : ""));
    const headings = [{ text: "Self", kind: "share" }, { text: "Calls", kind: "share" }];

    byId("lines").hidden = listing.lines.length === 0;
    const lineAt = (/** @type {number} */ at) => {
      const source = listing.lines[at];
      return { cells: [...shares(byLine, at), placeOf(source), source.text] };
    };
    const lineHeadings = [{ text: "Line", kind: "place" }, { text: "Source", kind: "name source" }];
    this.#lines.show([...headings, ...lineHeadings], listing.lines.length, lineAt, line);
    const instructionAt = (/** @type {number} */ at) => {
      const [address, text, source, chain] = listing.instructions[at];
      const inlined = listing.chains[chain].join(" › ");
      const title = [text, source >= 0 && placeOf(listing.lines[source]), inlined && `inlined ${inlined}`];
      const words = element("span", { title: title.filter(Boolean).join("\n") }, `${inlined ? "│" : " "} ${text}`);
      const properties = { className: source >= 0 && source === line ? "match" : "" };
      return { cells: [...shares(own, at), address, words], properties };
    };
    const codeHeadings = [{ text: "Address", kind: "place" }, { text: "Instruction", kind: "name source" }];
    this.#instructions.show([...headings, ...codeHeadings], listing.instructions.length, instructionAt, stays ? cursor : hottest);
  }

  /**
   * @param {Listing} listing
   * @param {number} whole
   */
  #legend(listing, whole) {
    const scene = this.#scene;
    const { names, tables } = scene.model;
    const sentences = [`Shares here are of the ${scene.amount(whole)} in ${names[listing.function]} and its calls.`];
    if (listing.function !== scene.chosen) sentences.push(`${names[scene.chosen]} is inlined there.`);
    if (tables.code.fixed) sentences.push("They are of the whole page, whatever is chosen above, as its log is large.");
    if (!listing.lines.length) sentences.push("Its file has no line numbers: build with -g, or give its debug file.");
    else if (!tables.code.hasSources) sentences.push("`pmc-view html --sources` adds the text of the lines.");
    return sentences.join(" ");
  }

  /** @returns {Hits} */
  #hits() {
    const { counts, model } = this.#scene;
    const { instructions: length, fixed } = model.tables.code;
    const hits = { self: new Float64Array(length), calls: new Float64Array(length) };
    if (fixed) {
      for (const [at, self, calls] of fixed[counts.filter.event]) {
        hits.self[at] = self;
        hits.calls[at] = calls;
      }
      return hits;
    }
    const { self, total } = costsBy(counts, model.frames.site, 1 + 2 * length);
    for (let at = 0; at < length; at++) {
      // A call stays a call even if its callee is hidden.
      hits.self[at] = self[1 + 2 * at];
      hits.calls[at] = total[1 + 2 * at] - self[1 + 2 * at] + total[2 + 2 * at];
    }
    return hits;
  }

  /**
   * Whether an instruction is the chosen function's, there or inlined.
   * @param {Listing} listing
   */
  #isOfChosen(listing) {
    const { chosen, model } = this.#scene;
    const name = model.names[chosen]?.split(" @ ")[0];
    const has = listing.chains.map((chain) => listing.function === chosen || chain.includes(name));
    return (/** @type {number} */ at) => has[listing.instructions[at][3]];
  }

  /**
   * The listings in which the chosen function has samples, those with most first.
   * @param {Hits} hits
   */
  #copies({ self, calls }) {
    const copies = this.#scene.model.tables.code.listings.map((listing) => {
      const isOwn = this.#isOfChosen(listing);
      let amount = 0;
      for (let at = 0; at < listing.instructions.length; at++) {
        if (isOwn(at)) amount += self[listing.first + at] + calls[listing.first + at];
      }
      return { listing, amount };
    });
    return copies.filter(({ amount }) => amount).sort((a, b) => b.amount - a.amount).map(({ listing }) => listing);
  }
}

/** @param {SourceLine} source */
function placeOf({ file, line }) {
  return `${file}:${line}`;
}

/**
 * The instruction with the most samples of its own, or else in its calls; -1 if none is taken.
 * @param {Hits} hits
 * @param {(at: number) => boolean} takes
 */
function hottestOf({ self, calls }, takes) {
  let best = -1;
  for (let at = 0; at < self.length; at++) {
    if (takes(at) && (best < 0 || (self[at] - self[best] || calls[at] - calls[best]) > 0)) best = at;
  }
  return best;
}
