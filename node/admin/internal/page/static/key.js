// Looking one key up, under one policy or all.

import { onChange } from "./actions.js";
import { $, draw, hint, html, inUse } from "./dom.js";
import { keyCode, lookalikes, named } from "./names.js";
import { policyMenu, policyNames, tiersOf } from "./policies.js";
import { feed, get, session, typingMs } from "./server.js";
import { judged, onRecord, rank, standing } from "./standing.js";

// A browser has six connections to a server, and the rest of the page needs three.
const atOnce = 3;

// What belongs to the question on screen: the policy of the link that led to it, the tiers that the key has and that
// the operator chose, the keys that may have been meant, and the order of the answer.
let question;

const asked = () => $("key-policy").value ? [$("key-policy").value] : [...new Set([question.from, ...policyNames()])].filter(Boolean);

// A member asks all the others about a policy that it does not have.
const restMs = () => asked().reduce((ms, policy) => ms + (tiersOf(policy).length ? 20 : 200 * (session.cluster?.members.length ?? 1)), 2000);

const refresh = feed(restMs, (signal) => $("key").value ? lookUp(question, $("key").value, signal) : null, show);

async function statuses(key, tiers, signal) {
  const [policies, all] = [asked(), []];
  await Promise.all(Array.from({ length: atOnce }, async () => {
    for (let policy; policy = policies.shift();) {
      all.push(await get("v1/status", { policy, key_escaped: key, tier: tiers.get(policy) }, signal)
        .then((s) => ({ ...named(s), at: Date.now() }), (error) => ({ policy, key, error: error.message, usage: [] })));
    }
  }));
  return all;
}

async function lookUp(q, key, signal) {
  const all = await statuses(key, q.chosenTiers, signal);
  for (const s of all) if (!q.chosenTiers.get(s.policy)) q.ownTiers.set(s.policy, s.tier);
  const unknown = all.length > 0 && !all.some((s) => s.error || onRecord(s));
  if (unknown && !q.meant) {
    const meant = [];
    for (const other of lookalikes(key)) if ((await statuses(other, new Map(), signal)).some(onRecord)) meant.push(other);
    signal.throwIfAborted();
    q.meant = meant;
  }
  // A name that was once mistyped is not worth a row, unless it holds something.
  const standings = all.filter((s) => all.length === 1 || !s.warning || onRecord(s)).map((s) => judged(s, q.ownTiers.get(s.policy)));
  return { standings, unknown };
}

function show({ error, standings, unknown }) {
  if (error) return draw($("result"), html("p", { class: "bad" }, error));
  const { from, order } = question;
  standings.sort((a, b) => (b.policy === from) - (a.policy === from) || rank(a) - rank(b) || a.policy.localeCompare(b.policy));
  if (order && inUse($("result"))) standings.sort((a, b) => order.indexOf(a.policy) - order.indexOf(b.policy));
  question.order = standings.map((s) => s.policy);
  draw($("result"),
    unknown && noSuchKey(question.meant),
    standings.map((s) => standing(s, !unknown, chooseTier)),
    !standings.length && hint("No policy is known yet."));
  // The answer to a link may begin below the screen, and its buttons are why the link was followed.
  if (!order && from !== undefined) for (const part of [".standing", ".actions"]) $("result").querySelector(part)?.scrollIntoView({ block: "nearest" });
}

const noSuchKey = (meant) => html("p", { id: "no-such-key", "data-id": "unknown", class: "finding note" }, html("span", {},
  html("b", {}, "There is no such key", $("key-policy").value && " under this policy", ". "),
  meant.length ? ["Did you mean ", ...meant.flatMap((key, i) => [i > 0 && " or ", keyLink(key, $("key-policy").value)]), "?"]
  : "A key is forgotten once it has no usage, lock or limits of its own."));

function chooseTier(policy, tier) {
  question.chosenTiers.set(policy, tier);
  refresh();
}

// What is on screen answers another question, so it goes before the new one is asked.
function askAnew(delayMs, from) {
  question = { from, ownTiers: new Map(), chosenTiers: new Map() };
  draw($("result"), hint($("key").value ? "Looking…" : "See why a key is refused, and until when. Any key on this page leads here."));
  refresh(delayMs);
}

const choosePolicy = policyMenu($("key-policy"), askAnew, "Every policy");
$("key").oninput = () => askAnew(typingMs);
$("lookup").onsubmit = (event) => {
  event.preventDefault();
  refresh();
};
onChange(() => refresh());
askAnew();

// keyLink is a key that looks itself up under every policy, with this one first.
export const keyLink = (key, policy) => html("button", {
  class: "link",
  onclick() {
    $("key").value = key;
    choosePolicy("");
    askAnew(0, policy);
    $("result").focus({ preventScroll: true });
    $("result").parentElement.scrollIntoView({ block: "nearest" });
  },
}, keyCode(key));
