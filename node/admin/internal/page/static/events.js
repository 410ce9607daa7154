import { $, code, draw, html, inUse } from "./dom.js";
import { clock, length } from "./format.js";
import { keyLink } from "./key.js";
import { named, noteKeys } from "./names.js";

const verbs = {
  penalty: "Locked", lock: "Locked", unlock: "Unlocked", reset: "Reset", pause: "Paused", unpause: "Ended the pause of",
  grant: "Granted more to", refund: "Refunded", set_limits: "Set the limits of", clear_limits: "Cleared the limits of", set_used: "Set the usage of",
  add_credit: "Added a credit to", void_credit: "Voided a credit of", threshold: "Usage notice for",
  override: "Overrode", clear_override: "Ended the override of",
};

let shown = [];

// Penalties and notices have lists of their own, since a flood of them would push every change out of sight.
const lists = { penalty: "penalties", threshold: "notices" };

export function drawEvents(latest) {
  noteKeys("events", latest);
  const events = latest.map(named);
  // The row that has the focus stays, even once newer ones have pushed it off the list.
  const focused = inUse($("events")) && shown.find((e) => document.activeElement.closest("li")?.dataset.id === identity(e));
  shown = focused && !events.some((e) => identity(e) === identity(focused)) ? [...events, focused] : events;
  $("notified").hidden = !shown.some((e) => e.kind === "threshold");
  for (const id of ["changes", "notices", "penalties"]) {
    const rows = shown.filter((e) => (lists[e.kind] ?? "changes") === id).map(row);
    draw($(id), rows, !rows.length && html("li", { class: "quiet" }, "None since the members started."));
  }
}

const identity = (e) => JSON.stringify([e.at_ms, e.kind, e.policy, e.key, e.detail]);

const row = (e) => html("li", { "data-id": identity(e) },
  html("time", { class: "quiet" }, clock(e.at_ms)),
  html("span", {}, verbs[e.kind] ?? e.kind, " ", e.key ? keyLink(e.key, e.policy) : code(e.policy), " ",
    html("small", {}, e.key && "under ", e.key && code(e.policy), e.for_ms > 0 && ` for ${length(e.for_ms)}`, e.detail && ` · ${e.detail}`, e.caller && ` · from ${e.caller}`)));
