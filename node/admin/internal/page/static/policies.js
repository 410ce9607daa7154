// The table of policies, and the menus that choose one.

import { ask, field } from "./dialog.js";
import { $, code, draw, html } from "./dom.js";
import { figure } from "./format.js";
import { session } from "./server.js";

// No policy has a name this long, so it can stand for the choice to type one.
const another = "?".repeat(129);

const menus = new Map();

export const policyNames = () => session.cluster?.policies.map((p) => p.name).filter(Boolean) ?? [];

// tiersOf begins with the policy itself. It is empty if this member does not have the policy.
export const tiersOf = (policy) => session.cluster?.policies.find((p) => p.name === policy)?.tiers ?? [];

export const overrideOf = (policy) => session.cluster?.overrides.find((o) => o.policy === policy);

export const isDry = (policy) => tiersOf(policy).length > 0 && tiersOf(policy).every((t) => t.dry_run);

// The API writes each limit in one way. Only a fixed window or a calendar can take a grant, and ends all at once.
export const hasWindow = (limit) => !/ (sliding|burst|paced|concurrent)\b/.test(limit);

// counter is the same for limits that rank keys by the same usage, whatever their quotas, overage and billing dates.
export const counter = (limit) => limit.replace(/^\d+|(?<= burst) \d+| from .*?(?= per call$|$)| (rollover|overage) \w+/g, "");

// policyMenu fills a menu with the cluster's policies, and calls changed when its choice changes. It gives a function
// that chooses. With a label for every policy, that is the first choice, and its value is "".
export function policyMenu(menu, changed, every) {
  const state = { every, changed, chosen: "" };
  const choose = (name) => {
    state.chosen = name;
    drawMenu(menu, state);
    changed();
  };
  menus.set(menu, state);
  menu.onchange = () => {
    if (menu.value !== another) return choose(menu.value);
    menu.value = state.chosen;
    ask("Another policy", "Choose", [field("Its name, as the members that use it have it", { name: "policy" })],
      async (form) => choose(form.policy.trim()));
  };
  return choose;
}

function drawMenu(menu, { every, chosen }) {
  const names = [...new Set([...policyNames(), chosen])].filter(Boolean).sort();
  const option = (value, label) => html("option", { "data-id": value, value }, label);
  draw(menu, (every || !chosen) && option("", every ?? "No policy"), names.map((name) => option(name, name)), option(another, "Another…"));
  if (menu.dataset.chosen !== chosen) menu.value = menu.dataset.chosen = chosen;
}

export function drawPolicies() {
  // A policy with no limits here and no traffic anywhere has nothing to show.
  const policies = session.cluster.policies.filter((p) => p.tiers.length || p.totals.allowed || p.totals.denied);
  draw($("policies").tBodies[0], policies.map(row));
  for (const [menu, state] of menus) {
    const first = !state.every && !state.chosen && policies.find((p) => p.tiers.length);
    if (first) state.chosen = first.name;
    drawMenu(menu, state);
    if (first) state.changed();
  }
}

// notices names the tier only where its percentages are not the policy's own.
const notices = (tiers) => tiers.filter((t, i) => t.notify_at && (i === 0 || String(t.notify_at) !== String(tiers[0].notify_at))).map((t) =>
  html("small", {}, `${t.name ? `tier ${t.name} notifies` : "notifies"} at ${t.notify_at.map((percent) => `${percent}%`).join(", ")}`));

function row(p) {
  const denied = (real, dry) => [
    html("span", { class: real > 0 && "bad" }, figure(real)),
    dry > 0 && html("small", { title: "A dry run admitted these, and would otherwise have denied them." }, `${figure(dry)} dry`),
  ];
  const dry = p.tiers.filter((t) => t.dry_run).length;
  const { mode = "as_written", scale = 1 } = overrideOf(p.name) ?? {};
  const tag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
  return html("tr", { "data-id": p.name },
    html("td", {}, p.name ? code(p.name) : "All others",
      mode !== "as_written" ? tag(mode.replace("_", " "), "warning") : dry > 0 && tag(dry < p.tiers.length ? "partly a dry run" : "dry run"),
      scale !== 1 && tag(`× ${scale}`, "warning"),
      html("small", {}, p.tiers[0]?.limits.join(", ")), notices(p.tiers)),
    html("td", { class: "number" }, figure(p.rates.allowed)),
    html("td", { class: "number" }, denied(p.rates.denied, p.rates.dry_run)),
    html("td", { class: "number wide-only" }, denied(p.totals.denied, p.totals.dry_run)));
}
