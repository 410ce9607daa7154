import { $, code, draw, html, inUse } from "./dom.js";
import { clock, length } from "./format.js";
import { keyLink } from "./key.js";

const verbs = {
  penalty: "A penalty locked", lock: "Locked", unlock: "Unlocked", reset: "Reset", pause: "Paused", grant: "Granted more to",
  set_limits: "Set the limits of", clear_limits: "Cleared the limits of", set_used: "Set the usage of",
};

let shown = [];

export function drawEvents(events) {
  // The row that has the focus stays, even once newer ones have pushed it off the list.
  const focused = inUse($("events")) && shown.find((e) => document.activeElement.closest("li")?.dataset.id === identity(e));
  shown = focused && !events.some((e) => identity(e) === identity(focused)) ? [...events, focused] : events;
  draw($("events"), shown.map(row), !shown.length && html("li", { class: "quiet" }, "None since the members started."));
}

const identity = (e) => JSON.stringify([e.at_ms, e.kind, e.policy, e.key]);

const row = (e) => html("li", { "data-id": identity(e) },
  html("time", { class: "quiet" }, clock(e.at_ms)),
  html("span", {}, verbs[e.kind] ?? e.kind, " ", keyLink(e.key, e.policy), " ",
    html("small", {}, "under ", code(e.policy), e.for_ms > 0 && ` for ${length(e.for_ms)}`, e.detail && ` · ${e.detail}`, e.caller && ` · from ${e.caller}`)));
