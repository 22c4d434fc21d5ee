// The top of the page: what the shares are of, and what to beware of.

import { byId, showTexts } from "../common/dom.js";
import { showChips, strayKeys } from "../common/shell.js";
import { counted, percent } from "../common/words.js";
import { KEYS } from "./filter.js";
import { STATES } from "./model.js";

/** @import { Scene } from "./scene.js" */

/** @param {Scene} scene */
export function showHeading(scene) {
  const { counts, address, model } = scene;
  const { event, filter } = counts;
  byId("status").textContent = statusOf(scene);
  showChips(address, filter.chips);
  showTexts("notes", event.notes);
  const emptiness = model.tables.events.every((own) => own.isEmpty) ? [model.tables.emptiness] : [];
  showTexts("warnings", [...strayKeys(address, KEYS), ...filter.faults, ...emptiness, ...event.warnings]);
}

/** @param {Scene} scene */
function statusOf(scene) {
  const { counts, costs, matches, matched } = scene;
  const { event, total, unzoomed, whole, idle } = counts;
  if (!whole) return `There are no samples${scene.model.tables.events.length > 1 ? ` of ${event.name}` : ""}.`;
  const ofEvent = event.name === "samples" ? "" : ` of ${event.name}`;
  if (!total) return `These filters leave nothing of the ${scene.amount(whole)}${ofEvent}.`;
  let lead = `Shares are of ${scene.amount(total)}${ofEvent}`;
  if (total < unzoomed && unzoomed < whole) lead += `, ${percent(total, unzoomed)} of what there is without the zoom`;
  if (total < whole) lead += `, ${percent(total, whole)} of all ${scene.amount(whole)}`;
  const parts = [lead];
  counts.byState.forEach((own, state) => {
    if (own.total[0]) parts.push(`${percent(own.total[0], total)} ${STATES[state]}`);
  });
  if (idle) parts.push(`${percent(idle, total)} idle`);
  if (matches && matched) {
    const functions = matches.filter((isMatch, id) => isMatch && costs.total[id]).length;
    parts.push(functions ? `${percent(matched[0], total)} match, in ${counted(functions, "function")}` : "nothing matches");
  }
  return parts.join(" · ");
}
