import { $, bar, draw, html, inUse } from "./dom.js";
import { figure } from "./format.js";
import { keyLink } from "./key.js";
import { listing } from "./listing.js";
import { policyMenu, policyNamed } from "./policies.js";

const rows = $("top").tBodies[0];

const { askAnew } = listing("top", () => {
  drawLimits();
  return $("top-limit").value ? { policy: $("top-policy").value, limit: $("top-limit").value } : null;
}, show);

function startOver() {
  for (const part of [rows, $("top-note"), $("top-age")]) draw(part);
  askAnew();
}

policyMenu($("top-policy"), () => {
  draw($("top-limit"));
  startOver();
});
$("top-limit").onchange = startOver;

// The last limit comes first, since it is usually the longest and so says most about a key.
function drawLimits() {
  const limits = policyNamed($("top-policy").value)?.rankings ?? [];
  draw($("top-limit"), limits.toReversed().map((limit) => html("option", { "data-id": limit, value: limit }, limit)));
  $("top-limit").hidden = $("top-refresh").hidden = !limits.length;
  if (!limits.length) draw($("top-note"), "This member has no limits for the policy, so there is nothing to rank by.");
}

function show({ policy, keys }, awaited) {
  if (!awaited && rows.children.length && inUse($("top"))) return "The list holds still while you point at it.";
  draw(rows, keys.map(({ key, used }) => html("tr", { "data-id": key },
    html("td", {}, keyLink(key, policy)),
    html("td", { class: "wide-only" }, bar(used / keys[0].used)),
    html("td", { class: "number" }, figure(used)))));
  return !keys.length && "No key has used any of this limit.";
}
