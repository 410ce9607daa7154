// The changes that an operator can make. Each says what it acts on and asks first, and afterwards says what holds.

import { ask, field } from "./dialog.js";
import { $, code, draw, html } from "./dom.js";
import { figure, length, parseLength, sentence } from "./format.js";
import { keyCode } from "./names.js";
import { hasWindow, isDry, tiersOf } from "./policies.js";
import { post, session } from "./server.js";

const doneMs = 8000;

// inForce leaves out the limits that the key's own have displaced, which deny nothing.
export const inForce = (s) => s.usage.filter((u) => !u.displaced);

// Each action is given how the key stands. It says what to ask and what to send, and from the answer what then holds,
// and how that differs from what was asked.
const actions = {
  lock: () => ({
    label: "Lock", body: [html("p", {}, "Every request is refused until the lock ends."), duration("1h")],
    send: (form) => ["lock", { duration: durationText(parseLength(form.duration)) }],
    holds: (now) => now.locked_for_ms ? `is locked for ${length(now.locked_for_ms)}` : "is not locked",
    caveat: (now, form) => isDry(now.policy) ? "The policy is a dry run, so its requests still pass."
      : now.locked_for_ms > parseLength(form.duration) + 1000 && "A lock is never shortened: unlock the key first.",
  }),
  unlock: () => ({
    label: "Unlock", body: [html("p", {}, "This ends the lock and clears the offences. The usage stays.")],
    send: () => ["unlock"], holds: () => "is unlocked",
  }),
  unpause: () => ({
    label: "End pause", body: [html("p", {}, "This ends the pause. The usage and any lock stay.")],
    send: () => ["unpause"], holds: () => "is no longer paused",
  }),
  reset: (s) => ({
    label: "Reset",
    body: [
      html("p", {}, "This forgets the usage, the lock and the offences, in every tier. It cannot be undone."),
      s.usage.some((u) => u.billed && u.used) &&
        html("p", { class: "warning" }, "What it has used in this window leaves the bill, and any credit that paid for it comes back. Past periods stay."),
    ],
    send: () => ["reset"], holds: () => "is reset",
  }),
  grant: (s) => ({
    label: "Grant", once: true,
    body: [
      field("Extra, in the current window only", { name: "extra", type: "number", min: 1, max: Number.MAX_SAFE_INTEGER }),
      field("On top of", { name: "limit" }, "select",
        inForce(s).filter((u) => hasWindow(u.limit)).toSorted((a, b) => a.remaining - b.remaining).map((u) => html("option", { value: u.limit }, u.limit))),
      alsoUnlock(s),
    ],
    send: (form) => ["grant", { limit: form.limit, extra: Number(form.extra), tier: s.tier }],
    holds: (now, form) => `has ${figure(now.usage.find((u) => u.limit === form.limit)?.granted ?? 0)} granted on top of ${form.limit}`,
  }),
  credit: (s) => ({
    label: "Add credit",
    body: [
      field("Amount, which it spends once its quota is gone", { name: "amount", type: "number", min: 1, max: Number.MAX_SAFE_INTEGER }),
      field("Expires: never, after a time such as 90 days, or as a date such as 2027-01-31 begins in UTC", { name: "expires", value: "never" }),
      field("Its ID, such as a payment’s or a ticket’s. One is made up if you give none", { name: "id", required: false }),
      alsoUnlock(s),
    ],
    send: (form) => ["credits", { id: form.id.trim(), amount: Number(form.amount), expires: expiryText(form.expires), tier: s.tier }],
    holds: (now) => `has ${figure(creditLeft(now))} of credit`,
    caveat: (now, form) => s.credits?.some((c) => c.id === form.id.trim()) && "It had a credit with that ID already, so nothing was added.",
  }),
  void: ({ credit, tier }) => ({
    label: "Void", about: `the credit ${credit.id} of `,
    body: [html("p", {}, `This takes back the ${figure(credit.left)} that is left of the credit `, keyCode(credit.id), ". What was spent stays spent. It cannot be undone.")],
    send: () => ["credits/void", { id: credit.id, tier }], holds: (now) => `has ${figure(creditLeft(now))} of credit`,
  }),
  limits(s) {
    const left = s.own_limits_for ?? "forever";
    return {
      label: "Set limits",
      body: [
        field("Its own limits, one to a line, in place of every tier’s", { name: "limits", rows: 3, placeholder: "1000/day" }, "textarea",
          writtenLimits(s).join("\n")),
        isScaled(s) && html("p", { class: "warning" }, `While the policy’s override lasts, these are multiplied by ${s.override.scale}.`),
        duration(left),
        html("p", { class: "quiet" }, "Limits for a time lie over any that were set for ever, which then return."),
        alsoUnlock(s),
      ],
      // Unless the operator changes the time, the limits end when they would have.
      send: (form) => ["limits", {
        limits: lines(form.limits), duration: durationText(parseLength(form.duration) - (form.duration === left ? Date.now() - s.at : 0)),
      }],
      holds: (now) => now.own_limits ? `has its own limits for ${length(parseLength(now.own_limits_for))}` : "has its tier’s limits",
    };
  },
  clear: () => ({
    label: "Clear limits",
    body: [html("p", {}, "Its own limits end, both those for a time and those for ever, and its tier’s apply again. The usage carries over.")],
    send: () => ["limits/clear"], holds: () => "has its tier’s limits",
  }),
};

const isScaled = (s) => (s.override?.scale ?? 1) !== 1;

// A status shows limits as an override has scaled them, and to save those would outlast it.
function writtenLimits(s) {
  if (!isScaled(s)) return inForce(s).map((u) => u.limit);
  return !s.own_limits && tiersOf(s.policy).find((t) => t.name === (s.tier ?? ""))?.limits || [];
}

export const creditLeft = (s) => (s.credits ?? []).reduce((sum, c) => sum + c.left, 0);

function expiryText(typed) {
  const text = typed.normalize("NFKC").trim();
  return /^(never$|\d{4}-)/i.test(text) ? text : durationText(parseLength(text));
}

export const duration = (value) => field("For how long, such as 30m, 1 day or forever", { name: "duration", value });

export function durationText(ms) {
  if (ms < 1) throw new Error("That leaves no time. Give a longer one.");
  return ms === Infinity ? "forever" : `${Math.round(ms)}ms`;
}

// A lock that was earned goes with the quota that earned it, unless the operator says otherwise.
const alsoUnlock = (s) => s.locked_for_ms > 0 &&
  html("label", {}, html("input", { type: "checkbox", name: "unlock", checked: !s.locked_by_hand }), "Unlock it too");

// The server reads an empty list as no limit at all, which a slip must not bring about.
function lines(text) {
  const list = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!list.length) throw new Error("Name at least one limit.");
  return list;
}

// The Idempotency-Key, or the made-up ID of a credit, for each request that is not known to have succeeded. It outlives
// the dialog, since an operator may close that and begin again.
const unanswered = new Map();
// A cluster keeps an id for 10 minutes.
const idLifeMs = 9 * 60000;

const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

function idFor(request) {
  if (!unanswered.has(request)) unanswered.set(request, { id: randomId(), at: Date.now() });
  const { id, at } = unanswered.get(request);
  if (Date.now() - at < idLifeMs) return id;
  unanswered.delete(request);
  throw new Error("An earlier try may have been made, too long ago to tell it from this one. Check the key’s usage before you try again.");
}

const watchers = [];
export const onChange = (watcher) => watchers.push(watcher);
export const changed = () => watchers.forEach((watcher) => watcher());

// actionButton is nothing for a viewer who may not write.
export function actionButton(name, standing) {
  if (!session.cluster.writable) return false;
  const { label, about = "" } = actions[name](standing);
  return html("button", {
    class: "small", "data-id": name, "aria-label": `${label}: ${about}${standing.key} under ${standing.policy}`,
    onclick: () => confirm(actions[name](standing), standing),
  }, label);
}

function confirm({ label, body, send, once, holds, caveat }, { policy, key }) {
  const target = { policy, key_escaped: key };
  const names = html("dl", {}, html("dt", {}, "Key"), html("dd", {}, keyCode(key)), html("dt", {}, "Policy"), html("dd", {}, code(policy)));
  ask(label, label, [names, ...body], async (form) => {
    const [route, fields = {}] = send(form);
    const request = JSON.stringify([target, fields]);
    if (fields.id === "") fields.id = `support-${idFor(request)}`;
    const first = await post(`v1/${route}`, { ...target, ...fields }, once && idFor(request)).finally(changed);
    const last = form.unlock ? await post("v1/unlock", target).finally(changed) : first;
    unanswered.delete(request);
    // An answer with no usage from a policy that has limits is blank: the key could not be read after the change.
    const blank = first.warning && first.in_config && !first.usage.length;
    tell([keyCode(key), ` ${blank ? "was changed" : holds(first, form)} under `, code(policy), "."], [
      !blank && caveat?.(first, form),
      route !== "lock" && last.locked_for_ms > 0 && `It is still locked for ${length(last.locked_for_ms)}.`,
      route !== "lock" && last.paused_for_ms > 0 && `It is still paused for ${length(last.paused_for_ms)}.`,
      warningOf(last),
    ]);
  });
}

// The server judges usage by the tier that the policy gives the key, which is a guess if it gives none.
function warningOf({ warning, policy, tier, own_limits: own, usage }) {
  const guess = tiersOf(policy).length > 1 && !tier && !own && usage.length > 0;
  return warning && sentence(guess ? `if it has no tier, ${warning}` : warning);
}

export const giveUpButton = () => session.cluster.writable && html("button", {
  class: "small", "data-id": "give-up",
  onclick: () => ask("Stop waiting", "Stop waiting", [
    html("p", {}, "Keys that only the missing members or directories had start from zero, with no usage and no locks. Their state is still merged if it comes back."),
  ], async () => {
    await post("v1/away/give-up", {}).finally(changed);
    tell("The cluster no longer waits for the state that has not come back.", []);
  }),
}, "Stop waiting");

let fading;

// tell says what holds. With a caveat, it stays until the operator closes it.
export function tell(outcome, caveats) {
  const caveat = caveats.filter(Boolean).join(" ");
  const close = () => draw($("done"));
  $("done").classList.toggle("caveat", caveat !== "");
  draw($("done"), html("span", {}, outcome, caveat && html("b", {}, ` ${caveat}`)), caveat && html("button", { class: "small", onclick: close }, "Close"));
  clearTimeout(fading);
  if (!caveat) fading = setTimeout(close, doneMs);
}
