// The table of policies, and the menus that choose one.

import { ask, field } from "./dialog.js";
import { $, code, draw, html } from "./dom.js";
import { figure } from "./format.js";

// No policy has a name this long, so it can stand for the choice to type one.
const another = "?".repeat(129);

let policies = [];
const menus = new Map();

export const policyNamed = (name) => policies.find((p) => p.name === name);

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
      async (form) => choose(form.policy));
  };
  return choose;
}

function drawMenu(menu, { every, chosen }) {
  const names = [...new Set([...policies.map((p) => p.name), chosen])].filter(Boolean).sort();
  const option = (value, label) => html("option", { "data-id": value, value }, label);
  draw(menu, (every || !chosen) && option("", every ?? "No policy"), names.map((name) => option(name, name)), option(another, "Another…"));
  if (menu.dataset.chosen !== chosen) menu.value = menu.dataset.chosen = chosen;
}

export function drawPolicies(list) {
  policies = list;
  draw($("policies").tBodies[0], policies.map(row));
  for (const [menu, state] of menus) {
    const first = !state.every && !state.chosen && policies.find((p) => p.name);
    if (first) state.chosen = first.name;
    drawMenu(menu, state);
    if (first) state.changed();
  }
}

function row(p) {
  const denied = (real, dry) => [
    html("span", { class: real > 0 && "bad" }, figure(real)),
    dry > 0 && html("small", { title: "A dry run admitted these, and would otherwise have denied them." }, `${figure(dry)} dry`),
  ];
  return html("tr", { "data-id": p.name },
    html("td", {}, p.name ? code(p.name) : "All others", p.dry_run && html("span", { class: "tag" }, p.dry_run),
      p.limits && html("small", {}, p.limits.join(", "))),
    html("td", { class: "number" }, figure(p.rates.allowed)),
    html("td", { class: "number" }, denied(p.rates.denied, p.rates.dry_run)),
    html("td", { class: "number wide-only" }, denied(p.totals.denied, p.totals.dry_run)));
}
