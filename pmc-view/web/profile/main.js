// The page of a profile.

import { Address } from "../common/address.js";
import { byId, showTexts } from "../common/dom.js";
import { listenToShell, showSearch } from "../common/shell.js";
import { load } from "../common/unpack.js";
import { CodeView } from "./code_view.js";
import { Controls } from "./controls.js";
import { Details } from "./details.js";
import { FlameView } from "./flame_view.js";
import { showHeading } from "./heading.js";
import { Model } from "./model.js";
import { Scene } from "./scene.js";
import { TableView } from "./table_view.js";
import { Timeline } from "./timeline.js";
import { TreeView } from "./tree_view.js";

const { tables, columns } = await load();
const address = new Address(show, { function: ["line", "in"] });
const scene = new Scene(new Model(tables, columns), address);
const controls = new Controls(scene);
const timeline = scene.axis && new Timeline(scene, scene.axis);
const details = new Details(scene);
const views = {
  flame: new FlameView(scene),
  tree: new TreeView(scene),
  functions: new TableView(scene),
  code: new CodeView(scene),
};

function show() {
  showSearch(address);
  showHeading(scene);
  controls.show();
  const hasSamples = scene.counts.whole > 0;
  byId("work").hidden = !hasSamples;
  byId("time").hidden = !hasSamples || !timeline;
  showTexts("timeless", hasSamples && !timeline ? [scene.model.tables.timeless] : []);
  if (!hasSamples) return;
  timeline?.show();
  const shown = scene.tab === "bottom-up" ? "flame" : scene.tab;
  for (const name of Object.keys(views)) byId(`${name}-view`).hidden = name !== shown;
  details.show();
  views[/** @type {keyof views} */ (shown)].show();
}

/** @param {string} text */
function search(text) {
  const isKept = scene.matchesOf(text)?.[scene.model.names.indexOf(address.get("function"))] ?? true;
  address.change({ search: text, ...(!isKept && { function: "" }) }, "search");
}

listenToShell(address, { search, redraw: show });
show();
