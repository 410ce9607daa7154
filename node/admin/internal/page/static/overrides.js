// Overrides: those in force, which stand at the top of the page, and the forms that set and end one.

import { changed, duration, durationText, tell } from "./actions.js";
import { ask, field } from "./dialog.js";
import { $, code, draw, html } from "./dom.js";
import { clock, count, isForever, length, parseLength, sentence } from "./format.js";
import { overrideOf, policyNames } from "./policies.js";
import { post, session } from "./server.js";

const modes = {
  as_written: { choice: "As written" },
  enforce: { choice: "Enforce, even if it is written as a dry run", holds: "is enforced" },
  dry_run: { choice: "Dry run: count, and refuse nothing", holds: "is a dry run" },
  off: { choice: "Off: refuse only keys locked by hand", holds: "is off" },
};

export const holds = (o) => [modes[o.mode]?.holds, o.scale !== 1 && `has ${o.scale} times its quotas and rates`].filter(Boolean).join(" and ") || "is as written";

const timeLeft = ({ for_ms: ms }) => isForever(ms) ? "It lasts until somebody ends it." : `${length(ms)} left, until ${clock(Date.now() + ms)}.`;

export function drawOverrides() {
  const { overrides, writable } = session.cluster;
  $("override").hidden = !writable;
  $("overridden").hidden = !overrides.length;
  draw($("overridden"), count(overrides.length, "override"));
  draw($("overrides"), overrides.map((o) => {
    const button = (id, label, onclick) => html("button", { class: "small", "data-id": id, "aria-label": `${label} the override of ${o.policy}`, onclick }, label);
    return html("li", { class: "finding warning", "data-id": o.policy },
      html("p", {}, html("b", {}, "Override: ", code(o.policy), ` ${holds(o)}. `), html("span", {}, timeLeft(o))),
      writable && html("div", {}, button("change", "Change", () => set(o.policy)), button("end", "End", () => end(o))));
  }));
}

function set(policy) {
  const names = [...new Set([...policyNames(), policy])].filter(Boolean).sort();
  const terms = html("div", { class: "terms" });
  let old;
  // A new override replaces the old, so the form begins with what is in force.
  function drawTerms(o) {
    old = o && { endsAt: Date.now() + o.for_ms, text: isForever(o.for_ms) ? "forever" : length(o.for_ms) };
    terms.replaceChildren(
      field("Mode", { name: "mode" }, "select", Object.entries(modes).map(([value, { choice }]) => html("option", { value, selected: value === o?.mode }, choice))),
      field("Multiply its quotas and rates by", { name: "scale", type: "number", min: 0, step: "any", value: o?.scale ?? 1 }),
      duration(old?.text ?? "10m"),
      html("p", { class: "quiet" }, "It applies to every tier, on every member, and outlives deploys.", o && " It replaces the override in force."));
  }
  const onchange = ({ target }) => (old || overrideOf(target.value)) && drawTerms(overrideOf(target.value));
  drawTerms(overrideOf(policy));
  ask("Override a policy", "Override", [
    field("Policy", { name: "policy", onchange }, "select",
      html("option", { value: "" }, "Choose one"), names.map((name) => html("option", { value: name, selected: name === policy }, name))),
    terms,
  ], async (form) => {
    const scale = Number(form.scale);
    if (form.mode === "as_written" && scale === 1) throw new Error("That changes nothing. Choose a mode, or a factor other than 1.");
    // Unless the operator changes the time, the override ends when it would have.
    const ms = form.duration === old?.text && old.text !== "forever" ? old.endsAt - Date.now() : parseLength(form.duration);
    return send("override", { policy: form.policy, mode: form.mode, scale, duration: durationText(ms) });
  });
}

const end = (o) => ask("End the override", "End it", [
  html("p", {}, code(o.policy), ` ${holds(o)}. This returns it to how it is written, on every member. The usage stays.`),
], () => send("override/clear", { policy: o.policy }));

async function send(route, request) {
  const { overrides, warning } = await post(`v1/${route}`, request).finally(changed);
  const now = overrides.find((o) => o.policy === request.policy);
  tell([code(request.policy), now ? ` ${holds(now)} for ${length(now.for_ms)}.` : " is as written."], [warning && sentence(warning)]);
}

$("override").onclick = () => set();
