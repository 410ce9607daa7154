// How one key stands under each policy: whether it is refused, why, and until when.

import { actionButton, grantable, onChange } from "./actions.js";
import { $, bar, code, draw, html, inUse } from "./dom.js";
import { clock, count, figure, isForever, length } from "./format.js";
import { policyMenu } from "./policies.js";
import { feed, get, typingMs } from "./server.js";

const everyMs = 2000;
const hint = (text) => html("p", { class: "quiet" }, text);

let tier = "";
let order = [];

const refresh = feed(everyMs,
  () => $("key").value ? get("v1/page/key", { key: $("key").value, policy: $("key-policy").value, tier }) : null, show);

// What is on screen answers another question, so it goes before the new one is asked.
function askAnew(delayMs) {
  order = [];
  draw($("result"), hint($("key").value ? "Looking…" : "See why a key is refused, and until when. Any key on this page leads here."));
  refresh(delayMs);
}

function change(delayMs) {
  tier = "";
  askAnew(delayMs);
}

const choosePolicy = policyMenu($("key-policy"), change, "Every policy");
$("key").oninput = () => change(typingMs);
$("lookup").onsubmit = (event) => {
  event.preventDefault();
  refresh();
};
onChange(() => refresh());
change();

// keyLink is a key that looks itself up.
export const keyLink = (key, policy) => html("button", {
  class: "link",
  onclick() {
    $("key").value = key;
    choosePolicy(policy);
    $("result").focus({ preventScroll: true });
    $("result").parentElement.scrollIntoView({ block: "nearest" });
  },
}, code(key));

function show({ error, key, policies, left_out: leftOut }) {
  if (error) return draw($("result"), html("p", { class: "bad" }, error));
  if (inUse($("result"))) policies.sort((a, b) => order.indexOf(a.policy) - order.indexOf(b.policy));
  order = policies.map((s) => s.policy);
  draw($("result"),
    policies.map((s) => standing({ ...s, key })),
    !policies.length && hint("No policy is known yet."),
    leftOut > 0 && hint(`${figure(leftOut)} more policies were not asked. Choose one to ask it.`));
}

function standing(s) {
  const [tone, verdict] = s.failure ? ["warning", "Unknown"]
    : !s.refusal ? ["good", s.configured || s.own_limits_ms ? "Passes" : "Not locked"]
    : s.dry_run ? ["warning", "Dry run: would be refused"] : ["bad", "Refused"];
  return html("div", { class: "standing", "data-id": JSON.stringify([s.policy, s.key]) },
    html("h3", {}, code(s.policy), tiers(s), s.own_limits_ms > 0 && html("span", { class: "tag" }, `its own limits, for ${length(s.own_limits_ms)}`),
      html("span", { class: `pill ${tone}`, "data-id": "verdict" }, verdict)),
    s.failure ? html("p", { class: tone }, s.failure) : details(s));
}

function tiers(s) {
  if (s.tiers.length < 2 || s.own_limits_ms) return false;
  const onchange = ({ target: { value } }) => {
    choosePolicy(s.policy);
    tier = value;
  };
  return html("select", { class: "small", "aria-label": `Tier of ${s.policy}`, onchange },
    s.tiers.map((name) => html("option", { value: name, selected: name === s.tier }, name ? `tier ${name}` : "no tier")));
}

function details(s) {
  const facts = [
    s.offences > 0 && `${count(s.offences, "offence")} on record.`,
    s.waiting > 0 && `${count(s.waiting, "caller")} waiting.`,
    !s.configured && !s.own_limits_ms && "This member does not have the policy’s limits, so it cannot show usage.",
  ].filter(Boolean);
  const buttons = [
    s.locked_for_ms > 0 && "unlock", grantable(s).length > 0 && "grant", "limits", s.own_limits_ms > 0 && "clear", "reset", "lock",
  ].filter(Boolean).map((name) => actionButton(name, s)).filter(Boolean);
  return [
    s.refusal && html("p", { "data-id": "why" }, why(s), " ", until(s.refusal, s.dry_run)),
    ...s.usage.map(usage),
    facts.length > 0 && hint(facts.join(" ")),
    buttons.length > 0 && html("div", { class: "actions", "data-id": "actions" }, buttons),
  ];
}

function why(s) {
  const spent = s.usage.filter((u) => !u.remaining).map((u) => u.limit);
  return [
    s.locked_for_ms > 0 && `Locked ${s.by_hand ? "by hand" : "as a penalty"}, for ${length(s.locked_for_ms)}.`,
    s.paused_for_ms > 0 && `Paused for ${length(s.paused_for_ms)}.`,
    spent.length > 0 && `Nothing is left of ${spent.join(" and ")}.`,
  ].filter(Boolean).join(" ");
}

const until = ({ for_ms: forMs, at_most: atMost }, dry) => html("b", {},
  isForever(forMs) ? "Waiting will not help."
  : `${dry ? "It would be refused" : "Refused"} until ${clock(Date.now() + forMs)}${atMost ? " at the latest" : ""}.`);

const usage = (u) => html("div", { class: "usage" },
  html("p", {}, code(u.limit),
    html("small", {}, `${figure(u.used)} of ${figure(u.quota)} used`, u.granted > 0 && ` (${figure(u.granted)} granted)`, u.used > 0 && `, resets in ${length(u.reset_after_ms)}`)),
  bar(u.quota ? u.used / u.quota : 1, u.remaining ? "good" : "bad"));
