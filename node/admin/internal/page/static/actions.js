// The changes that an operator can make to a key. Each names the key and its policy, and asks, before it acts.

import { ask, field } from "./dialog.js";
import { $, code, draw, html } from "./dom.js";
import { get, post, session } from "./server.js";

const doneMs = 8000;

// Each action is given how the key stands, and says what to ask and what to send.
const actions = {
  lock: () => ({
    label: "Lock", done: "Locked",
    body: [html("p", {}, "Every request is refused until the lock ends."), duration("1h")],
    send: (form) => [["lock", { duration: form.duration }]],
  }),
  unlock: () => ({
    label: "Unlock", done: "Unlocked",
    body: [html("p", {}, "This ends the lock and clears the offences. The usage stays.")],
    send: () => [["unlock"]],
  }),
  reset: () => ({
    label: "Reset", done: "Reset",
    body: [html("p", {}, "This forgets the usage, the lock and the offences, in every tier. It cannot be undone.")],
    send: () => [["reset"]],
  }),
  grant: (s) => ({
    label: "Grant", done: "Granted more to",
    body: [
      field("Extra, in the current window only", { name: "extra", type: "number", min: 1, max: Number.MAX_SAFE_INTEGER }),
      field("On top of", { name: "limit" }, "select",
        grantable(s).toSorted((a, b) => a.remaining - b.remaining).map((u) => html("option", { value: u.limit }, u.limit))),
      alsoUnlock(s),
    ],
    send: (form) => [["grant", { limit: form.limit, extra: Number(form.extra), ...s.tier && { tier: s.tier } }], form.unlock && ["unlock"]],
  }),
  limits: (s) => ({
    label: "Set limits", done: "Set the limits of",
    body: [
      field("Its own limits, one to a line, in place of every tier’s", { name: "limits", rows: 3, placeholder: "1000/day" }, "textarea",
        (s.usage ?? []).map((u) => u.limit).join("\n")),
      duration("forever"),
      alsoUnlock(s),
    ],
    send: (form) => [["limits", { limits: lines(form.limits), duration: form.duration }], form.unlock && ["unlock"]],
  }),
  clear: () => ({
    label: "Clear limits", done: "Cleared the limits of",
    body: [html("p", {}, "The limits of its tier apply again. The usage carries over.")],
    send: () => [["limits/clear"]],
  }),
};

export const grantable = (s) => (s.usage ?? []).filter((u) => u.windowed);

const duration = (value) => field("For how long, such as 30m, 7d or forever", { name: "duration", value });

// A lock that was earned goes with the quota that earned it, unless the operator says otherwise.
const alsoUnlock = (s) => s.locked_for_ms > 0 &&
  html("label", {}, html("input", { type: "checkbox", name: "unlock", checked: !s.by_hand }), "Unlock it too");

// The server reads an empty list as no limit at all, which a slip must not bring about.
function lines(text) {
  const list = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!list.length) throw new Error("Name at least one limit.");
  return list;
}

const watchers = [];
export const onChange = (watcher) => watchers.push(watcher);

// actionButton is nothing for a viewer who may not write.
export function actionButton(name, standing) {
  if (!session.writable) return false;
  const { label } = actions[name](standing);
  return html("button", {
    class: "small", "data-id": name, "aria-label": `${label}: ${standing.key} under ${standing.policy}`,
    onclick: () => confirm(actions[name](standing), standing),
  }, label);
}

function confirm({ label, done, body, send }, { policy, key, tier }) {
  const target = html("dl", {},
    html("dt", {}, "Key"), html("dd", {}, code(key)),
    html("dt", {}, "Policy"), html("dd", {}, code(policy)));
  ask(label, label, [target, ...body], async (form) => {
    try {
      for (const [route, fields] of send(form).filter(Boolean)) await post(`v1/${route}`, { policy, key_escaped: key, ...fields });
    } finally {
      for (const watcher of watchers) watcher();
    }
    tell(done, { policy, key, tier });
  });
}

let fading;
async function tell(done, target) {
  const after = await get("v1/page/key", target).catch(() => null);
  const spent = after?.policies[0].usage.some((u) => !u.remaining) && !after.policies[0].locked_for_ms;
  draw($("done"), `${done} `, code(target.key), ".", spent && " It is still at its limit: reset it, or give it more.");
  clearTimeout(fading);
  fading = setTimeout(() => draw($("done")), doneMs);
}
