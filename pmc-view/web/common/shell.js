// What every page has at its top: the search, the theme, the help and the filters that are in force.

import { byId, element, inputById, onKey } from "./dom.js";

/** @import { Address } from "./address.js" */

/**
 * @param {Address} address
 * @param {{ search: (text: string) => void, redraw: () => void }} actions
 */
export function listenToShell(address, { search, redraw }) {
  const box = inputById("search");
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  box.oninput = () => search(box.value);
  byId("reset").onclick = () => {
    const cleared = address.keys().filter((key) => key !== "tab" && key !== "event");
    address.change(Object.fromEntries(cleared.map((key) => [key, ""])));
  };
  byId("show-help").onclick = () => help.showModal();
  byId("theme").onclick = () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
  };
  onKey(document.documentElement, ({ key, target }) => {
    if (help.open) return false;
    if (key === "Escape") {
      // A first press zooms out, and a second clears the search.
      const isZoomed = address.get("zoom") || address.get("zoom-up");
      address.change(isZoomed ? { zoom: "", "zoom-up": "" } : { search: "" });
      return true;
    }
    if (target === box) return false;
    if (key === "/") box.select();
    if (key === "?") help.showModal();
    return key === "/" || key === "?";
  });
  addEventListener("resize", redraw);
}

/** @param {Address} address */
export function showSearch(address) {
  const box = inputById("search");
  if (box.value !== address.get("search")) box.value = address.get("search");
}

/**
 * A button for each filter, which takes it away.
 * @param {Address} address
 * @param {Chip[]} chips
 */
export function showChips(address, chips) {
  const button = (/** @type {Chip} */ { text, undo }) => {
    const onclick = () => {
      address.change(undo);
      byId("reset").focus({ preventScroll: true });
    };
    return element("button", { title: text, ariaLabel: `Remove: ${text}`, onclick }, element("span", {}, text));
  };
  byId("chips").replaceChildren(...chips.map(button));
}

/**
 * The function ids of a zoom, or `null` if the page lacks one of them.
 * @param {string} text
 * @param {number} functions
 */
export function pathIn(text, functions) {
  const path = text ? text.split(".").map((word) => (/^\d+$/.test(word) ? Number(word) : Infinity)) : [];
  return path.every((id) => id < functions) ? path : null;
}

/**
 * A warning, if the address has keys other than these.
 * @param {Address} address
 * @param {string[]} known
 */
export function strayKeys(address, known) {
  const strays = [...new Set(address.keys())].filter((key) => !known.includes(key));
  return strays.length ? [`The page has no use for ${strays.join(", ")} in its address. It knows ${known.join(", ")}.`] : [];
}
