// Takes the place of those functions in inferno's script that cut names, search and head the picture.

import { byId } from "../common/dom.js";
import { fitName } from "../common/fit.js";
import { findNames } from "../common/search.js";
import { percent } from "../common/words.js";

const LINE_HEIGHT = 14;

const picture = document.documentElement;
const boxes = [...byId("frames").children].map((group) => {
  const [title, rectangle, label] = group.children;
  const attribute = (/** @type {string} */ name) => rectangle.getAttribute(name) ?? "";
  const name = (title.textContent ?? "").replace(/ \([^(]*\)$/, "");
  const outline = label.getAttribute("data-outline") ?? name;
  const [x, width] = [Number(attribute("fg:x")), Number(attribute("fg:w"))];
  return { group, rectangle, label, name, outline, x, width, fill: attribute("fill"), isRoot: group.id === "all" };
});
const boxOfGroup = new Map(boxes.map((box) => [box.group, box]));
const subtitles = [...byId("subtitle").children].map((line) => line.textContent ?? "");
const height = Number(picture.getAttribute("height"));
let term = "";

window.update_text_for_elements = (groups) => {
  const whole = Number(byId("frames").getAttribute("width"));
  const letter = known_font_width || fontsize * fontwidth;
  for (const group of groups) {
    const box = boxOfGroup.get(group);
    if (!box) continue;
    const [x, width] = ["x", "width"].map((name) => parseFloat(box.rectangle.getAttribute(name) ?? ""));
    const room = Math.floor(((width * whole) / 100 - 3) / letter);
    box.label.setAttribute("x", `${x + 300 / whole}%`);
    box.label.textContent = room < 3 ? "" : fitName(box, room);
  }
};

/** Colours the matches, and gives their share of what is zoomed to. */
function showMatches() {
  const found = findNames(boxes.map(({ name, isRoot }) => (isRoot ? "" : name)), term);
  const isMatch = (/** @type {number} */ at) => Boolean(found?.[at]) && !boxes[at].isRoot;
  boxes.forEach((box, at) => box.rectangle.setAttribute("fill", isMatch(at) ? searchcolor : box.fill));
  searching = Number(found !== null);
  byId("search").textContent = found ? "Reset Search" : "Search";
  byId("search").classList.toggle("show", found !== null);
  byId("matched").classList.toggle("hide", found === null);

  const isInZoom = (/** @type {{ group: Element }} */ { group }) => !group.matches(".hide, .parent");
  const whole = boxes.filter(isInZoom).reduce((most, { width }) => Math.max(most, width), 0);
  let matched = 0;
  let covered = 0;
  for (const { x, width } of boxes.filter((box, at) => isMatch(at) && isInZoom(box)).sort((a, b) => a.x - b.x)) {
    matched += Math.max(0, x + width - Math.max(x, covered));
    covered = Math.max(covered, x + width);
  }
  // Every sample in sight has the frames that lead to the zoom.
  if (boxes.some(({ group }, at) => isMatch(at) && group.matches(".parent"))) matched = whole;
  const isZoomed = boxes.some(({ group }) => group.matches(".parent"));
  byId("matched").textContent = `Matched: ${percent(matched, whole)}${isZoomed ? " of the zoom" : ""}`;
}

window.search = (text) => {
  term = text;
  showMatches();
  const others = Object.entries(get_params()).filter(([key]) => key !== "s");
  history.replaceState(null, "", parse_params(Object.fromEntries(text ? [...others, ["s", text]] : others)));
};
window.reset_search = () => window.search("");

const { zoom, unzoom } = window;
window.zoom = (frame) => {
  zoom(frame);
  if (term) showMatches();
};
window.unzoom = () => {
  unzoom();
  if (term) showMatches();
};

/** Breaks the lines under the title to the window's width, and moves all else down to make room. */
function fitSubtitles() {
  const room = Math.max(20, Math.floor((picture.getBoundingClientRect().width - 20) / (known_font_width || fontsize * fontwidth)));
  const pieces = new RegExp(`\\S.{0,${room - 1}}(?=\\s|$)|\\S{${room}}`, "g");
  const lines = subtitles.flatMap((text) => text.match(pieces) ?? []);
  const spans = lines.map((text, at) => {
    const span = document.createElementNS(picture.namespaceURI, "tspan");
    span.setAttribute("x", "50%");
    span.setAttribute("dy", String(at ? LINE_HEIGHT : lines.length > 1 ? -LINE_HEIGHT / 2 : 0));
    span.textContent = text;
    return span;
  });
  byId("subtitle").replaceChildren(...spans);
  const shift = Math.max(0, lines.length - 2) * LINE_HEIGHT;
  picture.setAttribute("height", String(height + shift));
  picture.querySelector(":scope > rect")?.setAttribute("height", "100%");
  byId("frames").setAttribute("y", String(shift));
  for (const id of ["details", "matched"]) byId(id).setAttribute("transform", `translate(0 ${shift})`);
}

// inferno has sized the picture by the time that these run.
addEventListener("load", () => setTimeout(fitSubtitles));
addEventListener("resize", fitSubtitles);
