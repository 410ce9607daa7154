import { $, bar, draw, html, inUse } from "./dom.js";
import { figure } from "./format.js";
import { keyLink } from "./key.js";
import { listing } from "./listing.js";
import { named, noteKeys } from "./names.js";
import { counter, policyMenu, tiersOf } from "./policies.js";
import { get } from "./server.js";

const rows = $("top").tBodies[0];

// rankings has one limit for each way of counting in the chosen policy, with a tier that has it.
function rankings() {
  const all = tiersOf($("top-policy").value).flatMap((tier) => tier.limits.map((limit) => ({ limit, tier: tier.name })));
  return [...Map.groupBy(all, ({ limit }) => counter(limit)).values()].map(([first]) => first);
}

async function read(signal) {
  // The last limit comes first, since it is usually the longest and so says most about a key.
  const choices = rankings().toReversed();
  draw($("top-limit"), choices.map(({ limit }) => html("option", { "data-id": limit, value: limit }, limit)));
  $("top-limit").hidden = !choices.length;
  if (!choices.length) return {};
  const [policy, { limit, tier }] = [$("top-policy").value, choices[$("top-limit").selectedIndex]];
  const usage = (status) => status.usage.find((u) => counter(u.limit) === counter(limit));
  const { keys } = await get("v1/keys", { policy, limit, top: 10 }, signal);
  noteKeys("top", keys);
  const heavy = [];
  for (const status of keys.map(named)) {
    // A key is listed under the tier that the policy gives it, but the service may have picked another.
    const used = (usage(status) ?? usage(await get("v1/status", { policy, tier, key_escaped: status.key }, signal)))?.used;
    if (used) heavy.push({ policy, key: status.key, used });
  }
  return { heavy };
}

const { relist } = listing("top", { read, walks: () => 1, version: () => JSON.stringify(rankings()), show });

function startOver() {
  for (const part of [rows, $("top-note")]) draw(part);
  relist();
}

policyMenu($("top-policy"), () => {
  draw($("top-limit"));
  startOver();
});
$("top-limit").onchange = startOver;

function show({ heavy }, { awaited }) {
  if (!awaited && rows.children.length && inUse($("top"))) return "The list holds still while you point at it.";
  draw(rows, heavy?.map(({ policy, key, used }) => html("tr", { "data-id": key },
    html("td", {}, keyLink(key, policy)),
    html("td", { class: "wide-only" }, bar(used / heavy[0].used)),
    html("td", { class: "number" }, figure(used)))));
  if (!heavy) return "This member has no limits for the policy, so there is nothing to rank by.";
  return !heavy.length && "No key has used any of this limit.";
}
