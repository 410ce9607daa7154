import { actionButton, onChange } from "./actions.js";
import { $, draw, html, inUse } from "./dom.js";
import { figure, length } from "./format.js";
import { keyLink } from "./key.js";
import { listing } from "./listing.js";
import { policyMenu } from "./policies.js";
import { typingMs } from "./server.js";

const pageSize = 10;
const rows = $("locks").tBodies[0];

let offset = 0;
let shown = [];

const { askAnew, changed, relist } = listing("locks",
  () => $("locks-policy").value ? { policy: $("locks-policy").value, filter: $("locks-filter").value.trim(), offset, count: pageSize } : null,
  show);

function startOver(delayMs) {
  [offset, shown] = [0, []];
  draw(rows);
  $("locks-paging").hidden = true;
  askAnew(delayMs);
}

policyMenu($("locks-policy"), () => {
  draw($("locks-total"));
  startOver();
});
$("locks-filter").oninput = () => startOver(typingMs);
$("locks-paging").hidden = true;
for (const [id, step] of [["locks-previous", -pageSize], ["locks-next", pageSize]]) {
  $(id).onclick = () => {
    if ($(id).ariaDisabled === "true") return;
    offset = Math.max(offset + step, 0);
    changed();
  };
}
onChange(relist);

function show(answer, awaited) {
  offset = answer.offset;
  // While somebody aims at a row, none comes, goes or moves unless they asked for it.
  const held = !awaited && shown.length > 0 && inUse($("locks"));
  shown = held ? shown.map(({ key }) => answer.locks.find((lock) => lock.key === key) ?? departed(key, answer)) : answer.locks;
  const focused = rows.contains(document.activeElement);
  draw(rows, shown.map((lock) => row({ ...lock, policy: answer.policy })));
  if (focused && !rows.contains(document.activeElement)) $("locks").focus();

  draw($("locks-total"), `${figure(answer.total)} in all`, $("locks-filter").value.trim() && `, ${figure(answer.matching)} matching`);
  $("locks-paging").hidden = answer.matching <= pageSize;
  draw($("locks-range"), `${figure(offset + 1)}–${figure(offset + answer.locks.length)} of ${figure(answer.matching)}`);
  $("locks-previous").ariaDisabled = offset === 0;
  $("locks-next").ariaDisabled = offset + pageSize >= answer.matching;
  if (answer.cut) return "There are too many to list them all. The filter still searches every one.";
  return !shown.length && (answer.total ? "No locked key matches." : "No key is locked.");
}

// A key that has left this page is known to be free only if there is no other page.
const departed = (key, answer) => ({ key, ended: answer.matching <= pageSize });

const row = (lock) => html("tr", { "data-id": JSON.stringify([lock.policy, lock.key]), class: lock.ended && "ended" },
  html("td", {}, keyLink(lock.key, lock.policy)),
  html("td", { class: "number" }, lock.ended ? "ended" : lock.locked_for_ms ? length(lock.locked_for_ms) : "–"),
  html("td", {}, actionButton("unlock", lock)));
