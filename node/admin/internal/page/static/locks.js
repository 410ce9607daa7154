// The locked keys of every policy. The menu narrows the rows, and never the total.

import { actionButton, onChange } from "./actions.js";
import { $, draw, html, inUse } from "./dom.js";
import { ago, figure, length } from "./format.js";
import { keyLink } from "./key.js";
import { listing } from "./listing.js";
import { named, noteKeys } from "./names.js";
import { isDry, policyMenu, policyNames } from "./policies.js";
import { get, session, typingMs } from "./server.js";

const pageSize = 10;
const rows = $("locks").tBodies[0];

let offset = 0;
let shown = [];

const policies = () => [...new Set([...policyNames(), $("locks-policy").value])].filter(Boolean).sort();

async function read(signal) {
  const lists = [];
  let incomplete;
  // The name "" stands for policies that nobody can name.
  let failure = session.cluster.policies.some((p) => !p.name) && "A member has over 256 policies, and does not name the rest.";
  for (const policy of policies()) {
    await get("v1/locks/search", { policy, text: $("locks-filter").value }, signal).then(
      (list) => lists.push({ ...list, policy, at: performance.now() }), (error) => [failure, incomplete] = [error.message, error.incomplete]);
  }
  noteKeys("locks", lists.flatMap((list) => list.locks));
  return { lists, failure, incomplete };
}

// Locks change with an event of these kinds, and when members or their state come and go.
function version() {
  const { events, members, findings } = session.cluster;
  const event = events.find((e) => ["penalty", "lock", "unlock", "reset"].includes(e.kind));
  return JSON.stringify([event, policies(), members.map((m) => [m.name, m.state]), findings.map((f) => f.title)]);
}

const { relist, redraw } = listing("locks", { read, walks: () => policies().length, version, show });

function startOver() {
  [offset, shown] = [0, []];
  draw(rows);
  draw($("locks-note"));
  $("locks-paging").hidden = true;
}

policyMenu($("locks-policy"), () => {
  startOver();
  if (policyNames().includes($("locks-policy").value)) redraw();
  else relist();
}, "Every policy");
$("locks-filter").oninput = () => {
  startOver();
  relist(typingMs);
};
for (const [id, step] of [["locks-previous", -pageSize], ["locks-next", pageSize]]) {
  $(id).onclick = () => {
    if ($(id).ariaDisabled === "true") return;
    offset += step;
    redraw();
  };
}
startOver();
relist();
onChange(() => relist());

// current leaves out the locks that have run out since a list was read.
function current({ policy, total, matching, locks, at }) {
  const ageMs = performance.now() - at;
  const left = locks.filter((lock) => lock.locked_for_ms > ageMs).map((lock) => ({ ...lock, policy, leftMs: lock.locked_for_ms - ageMs }));
  const ended = locks.length - left.length;
  return { policy, total: total - ended, matching: matching - ended, locks: left };
}

const sum = (lists, name) => lists.reduce((n, list) => n + list[name], 0);
const identity = (lock) => JSON.stringify([lock.policy, lock.key]);

function show({ lists, failure }, { awaited, ageMs, outdated }) {
  const [all, policy] = [lists.map(current), $("locks-policy").value];
  const chosen = all.filter((list) => !policy || list.policy === policy);
  const [total, matching, locks] = [sum(all, "total"), sum(chosen, "matching"), chosen.flatMap((list) => list.locks)];
  offset = Math.max(Math.min(offset, pageSize * Math.floor((locks.length - 1) / pageSize)), 0);
  const page = locks.slice(offset, offset + pageSize).map(named);

  // While somebody aims at a row, none comes, goes or moves unless they asked for it. A key that has left this page is
  // known to be free only if there is no other.
  const departed = ({ policy, key }) => ({ policy, key, ended: matching <= pageSize && !failure });
  const held = !awaited && shown.length > 0 && inUse($("locks"));
  shown = held ? shown.map((old) => page.find((lock) => identity(lock) === identity(old)) ?? departed(old)) : page;
  const focused = rows.contains(document.activeElement);
  draw(rows, shown.map(row));
  if (focused && !rows.contains(document.activeElement)) $("locks").focus();

  draw($("locks-total"), !failure ? `${figure(total)} in all` : total ? `${figure(total)} or more` : "an unknown number",
    (policy || $("locks-filter").value) && `, ${figure(matching)} matching`, outdated && ageMs > 2000 && `, ${ago(ageMs)}`);
  $("locks-paging").hidden = locks.length <= pageSize;
  draw($("locks-range"), `${figure(offset + 1)}–${figure(offset + page.length)} of ${figure(matching)}`);
  $("locks-previous").ariaDisabled = offset === 0;
  $("locks-next").ariaDisabled = offset + pageSize >= locks.length;
  if (locks.length < matching) return `The first ${figure(locks.length)} are listed. The filter searches them all.`;
  return !shown.length && (total ? "No locked key matches." : "No key is locked.");
}

const row = (lock) => html("tr", { "data-id": identity(lock), class: lock.ended && "ended" },
  html("td", {}, keyLink(lock.key, lock.policy), " ", html("small", {}, lock.policy, isDry(lock.policy) && ", a dry run")),
  html("td", { class: "number" }, lock.ended ? "ended" : lock.leftMs ? length(lock.leftMs) : "–"),
  html("td", {}, actionButton("unlock", lock)));
