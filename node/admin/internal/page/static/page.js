// The page's clock: it asks for the cluster's figures each second, and says so when those on screen are no longer live.

import { giveUpButton, onChange } from "./actions.js";
import { drawChart, record } from "./chart.js";
import { $, draw, html } from "./dom.js";
import { drawEvents } from "./events.js";
import { clock, figure, length } from "./format.js";
import { drawMembers } from "./members.js";
import { drawOverrides } from "./overrides.js";
import { drawPolicies } from "./policies.js";
import { feed, get, needsToken, offerSignIn, session } from "./server.js";
import "./locks.js";
import "./top.js";

const everyMs = 1000;
// A refresh takes a second, and a frozen member adds another.
const staleMs = 3500;

let cluster;
let heardAt = performance.now();
let failure;

const refresh = feed(() => everyMs, (signal) => get("v1/cluster", {}, signal), (answer) => {
  failure = !needsToken() && answer.error;
  if (!answer.error && !needsToken()) show(answer);
  drawState();
});

function show(answer) {
  if (performance.now() - heardAt > staleMs) record(heardAt, null);
  heardAt = performance.now();
  if (answer.at_ms !== cluster?.at_ms) record(heardAt, answer.rates);
  cluster = session.cluster = answer;
  $("main").hidden = false;
  $("read-only").hidden = cluster.writable;
  // A service may let anyone read, and still take a token for changes.
  $("sign-in").hidden = cluster.writable || !$("sign-out").hidden;
  const self = cluster.members.find((m) => m.self);
  draw($("self"), self && `as seen from ${self.addr}`);
  draw($("findings"), cluster.findings.map((f) => html("li", { class: `finding ${f.level}`, "data-id": f.away && "away" },
    html("b", {}, f.title, f.at_ms && ` at ${clock(f.at_ms)}`, ". "), html("span", {}, f.detail), f.away && [" ", giveUpButton()])));
  drawOverrides();
  drawTiles();
  drawMembers(cluster.members);
  drawPolicies();
  drawEvents(cluster.events);
  drawChart(heardAt);
}

function drawTiles() {
  draw($("allowed-rate"), cluster.rates ? figure(cluster.rates.allowed) : "–");
  draw($("denied-rate"), cluster.rates ? figure(cluster.rates.denied) : "–");
  $("denied-rate").classList.toggle("bad", cluster.rates?.denied > 0);
  draw($("keys"), figure(cluster.keys));
  // Rounding down keeps 100% for when it is true.
  draw($("backed-up"), `${Math.floor(100 * cluster.backed_up)}%`);
  $("backed-up").classList.toggle("bad", cluster.backed_up < 1 && cluster.members.length > 1);
  draw($("lag"), cluster.backed_up > 0 ? `${length(cluster.backup_lag_ms)} behind` : "of partitions");
}

function drawState() {
  const age = performance.now() - heardAt;
  const stale = !needsToken() && (age > staleMs || Boolean(failure) && !cluster);
  const worst = cluster?.findings.find((f) => f.level !== "note");
  const [tone, text] = needsToken() ? ["note", "Token needed"]
    : stale ? ["warning", cluster ? "Stale" : "No figures"]
    : !cluster ? ["note", "Connecting"]
    : worst ? [worst.level, worst.title] : ["good", "Healthy"];
  $("state").className = `pill ${tone}`;
  draw($("state"), text);
  document.title = tone === "good" || tone === "note" ? "Ringfence" : `${text} · Ringfence`;
  document.body.classList.toggle("stale", stale);
  $("stale").hidden = !stale;
  if (!stale) return;
  draw($("stale"), cluster && html("b", {}, `These figures are ${length(age)} old. `),
    html("span", {}, `${failure || "This member does not answer."} The page keeps trying, and any other member serves it too.`));
  if (cluster) drawChart(performance.now());
}

offerSignIn(() => {
  heardAt = performance.now();
  refresh();
});
onChange(() => refresh());
document.addEventListener("visibilitychange", () => refresh());
setInterval(() => document.hidden || drawState(), 250);
refresh();
