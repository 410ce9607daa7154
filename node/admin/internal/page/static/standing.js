// What an answer of v1/status means: whether the key is refused under that policy, why, and until when.

import { actionButton, inForce } from "./actions.js";
import { credits, endedCredits, periods, sources } from "./bill.js";
import { bar, code, hint, html } from "./dom.js";
import { clock, count, figure, isForever, length, sentence } from "./format.js";
import { holds } from "./overrides.js";
import { hasWindow, tiersOf } from "./policies.js";
import { tenants } from "./tenants.js";

export const onRecord = (s) => Boolean(s.locked_for_ms || s.paused_for_ms || s.own_limits || s.offences || s.waiting || s.rate || s.sharing || s.credits || s.ended_credits || s.periods
  || s.usage.some((u) => u.used || u.granted || u.previous));

// judged adds what follows from a status. The caller of each request may name a tier, so the tier is known only if
// ownTier, which the policy gives the key, is the one that was asked about.
export function judged(s, ownTier) {
  if (s.override?.mode === "off") {
    return { ...s, ownTier, limitsKnown: false, sure: true, spent: [], refusedMs: s.locked_by_hand ? s.locked_for_ms : 0, bound: "" };
  }
  const tiers = tiersOf(s.policy);
  const dry = tiers.find((t) => t.name === (s.tier ?? ""))?.dry_run;
  const tierKnown = tiers.length < 2 || Boolean(ownTier) && s.tier === ownTier;
  const limitsKnown = tierKnown || s.own_limits;
  const barredMs = Math.max(s.locked_for_ms, s.paused_for_ms ?? 0);
  const sure = tierKnown || (limitsKnown || barredMs > 0) && tiers.every((t) => t.dry_run === dry);
  const spent = sure && !limitsKnown ? [] : inForce(s).filter((u) => !u.remaining);
  const wait = (u) => parseInt(u.limit) || / overage /.test(u.limit) ? u.reset_after_ms : Infinity;
  const exactMs = Math.max(barredMs, ...spent.filter((u) => hasWindow(u.limit)).map(wait));
  const refusedMs = Math.max(exactMs, ...spent.map(wait));
  // A limit that frees room bit by bit may let a request pass sooner.
  const bound = refusedMs > exactMs ? " at the latest" : sure && !limitsKnown ? " at the earliest" : "";
  return { ...s, ownTier, dry, limitsKnown, sure, spent, refusedMs, bound };
}

// rank puts the policies that refuse a key first.
export const rank = (s) => s.refusedMs && s.sure && !s.dry ? 0 : s.refusedMs || s.error ? 1 : onRecord(s) ? 2 : 3;

function verdict(s, keyIsKnown) {
  if (s.error) return ["warning", "Unknown"];
  if (!s.refusedMs && !keyIsKnown) return ["note", "No record"];
  // Only the members that have the policy know its limits, and whether it is a dry run.
  if (!s.in_config) return s.locked_for_ms ? ["bad", "Locked"] : s.refusedMs ? ["bad", "Held back"] : ["note", "Not locked"];
  if (!s.sure) return ["note", "Depends on its tier"];
  if (!s.refusedMs) return s.sharing?.contended && !s.dry && s.override?.mode !== "off" ? ["warning", "Contended"] : ["good", "Passes"];
  return s.dry ? ["warning", "Dry run: would be refused"] : ["bad", "Refused"];
}

export function standing(s, keyIsKnown, chooseTier) {
  const [tone, text] = verdict(s, keyIsKnown);
  return html("div", { class: "standing", "data-id": JSON.stringify([s.policy, s.key]) },
    html("h3", {}, code(s.policy), tierMenu(s, chooseTier), s.own_limits && html("span", { class: "tag" }, "its own limits"),
      html("span", { class: `pill ${tone}`, "data-id": "verdict" }, text)),
    s.error ? html("p", { class: tone }, s.error) : details(s));
}

function tierMenu(s, chooseTier) {
  const tiers = tiersOf(s.policy).filter((t) => t.name || !s.ownTier);
  if (tiers.length < 2 || s.own_limits || s.error) return false;
  return html("select", { class: "small", "aria-label": `Tier of ${s.policy}`, onchange: ({ target }) => chooseTier(s.policy, target.value) },
    tiers.map(({ name }) => html("option", { value: name, selected: name === (s.tier ?? "") }, name ? `tier ${name}` : "no tier")));
}

function details(s) {
  const facts = [
    s.own_limits && s.own_limits_for !== "forever" &&
      `Its own limits end in ${s.own_limits_for}. Any that were set for ever then return, or else its tier’s.`,
    s.offences > 0 && `${count(s.offences, "offence")} on record.`,
    s.waiting > 0 && `${count(s.waiting, "caller")} waiting.`,
    !s.in_config && !s.own_limits && "This member does not have the policy’s limits, so it cannot show usage.",
  ].filter(Boolean);
  const buttons = [
    s.locked_for_ms > 0 && "unlock", s.paused_for_ms > 0 && "unpause", inForce(s).some((u) => hasWindow(u.limit)) && "grant",
    (s.usage.some((u) => u.billed) || s.credits || s.periods) && "credit", "limits", s.own_limits && "clear", "reset", "lock",
  ].filter(Boolean).map((name) => actionButton(name, s)).filter(Boolean);
  return [
    s.warning && html("p", { class: "warning" }, sentence(s.warning)),
    s.degraded && html("p", { class: "warning", "data-id": "degraded" }, "Its state has just been lost, so these figures may be low."),
    !s.sure && html("p", { "data-id": "tier" }, "The service may pick any tier for it. ",
      s.tier ? `In tier ${s.tier}` : "With no tier", s.refusedMs ? ":" : ", it would pass."),
    s.refusedMs > 0 && html("p", { "data-id": "why" }, why(s), " ", until(s)),
    s.override && html("p", { class: "warning" }, `By an override, the policy ${holds(s.override)}.`),
    s.rate && html("p", { class: "warning", "data-id": "rate" }, `It is backing off, with ${figure(100 * s.rate)}% of its rates in force. They grow back while no overload is reported.`),
    ...s.usage.map((u) => u.displaced ? onlyCounted(u) : usage(u, s)),
    facts.length > 0 && hint(facts.join(" ")),
    buttons.length > 0 && html("div", { class: "actions", "data-id": "actions" }, buttons),
    tenants(s),
    credits(s),
    periods(s),
    endedCredits(s),
  ];
}

const why = (s) => [
  s.locked_for_ms > 0 && `Locked ${s.locked_by_hand ? "by hand" : "as a penalty"}, for ${length(s.locked_for_ms)}.`,
  s.paused_for_ms > 0 && `Paused for ${length(s.paused_for_ms)}.`,
  s.spent.length > 0 && `Nothing is left of ${s.spent.map((u) => u.limit).join(" and ")}.`,
].filter(Boolean).join(" ");

const until = (s) => html("b", {}, isForever(s.refusedMs) ? "Waiting will not help."
  : `${s.dry || !s.sure ? "It would be refused" : "Refused"} until ${clock(Date.now() + s.refusedMs)}${s.bound}.`);

const onlyCounted = (u) => html("div", { class: "usage" },
  html("p", {}, code(u.limit), html("small", {}, `${figure(u.used)} used. It is only counted, for the bill.`)));

const usage = (u, s) => html("div", { class: "usage" },
  html("p", {}, code(u.limit),
    html("small", {}, u.from_credit || u.overage ? `${figure(u.used)} used` : `${figure(u.used)} of ${figure(u.quota)} used`, u.granted > 0 && ` (${figure(u.granted)} granted)`, u.used > 0 && `, resets in ${length(u.reset_after_ms)}`)),
  bar(u.quota ? u.used / u.quota : 1, !s.limitsKnown ? "note" : !u.remaining ? "bad" : u.overage ? "warning" : "good"),
  sources(u, s));
