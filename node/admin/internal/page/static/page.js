// Whatever the daemon sends goes into the page as text nodes, never as markup.

const pollMs = 1000;
const locksMs = 5000; // a listing asks every partition
const locksShown = 200;
const plotSeconds = 60;
const colours = ["#3b6fe0", "#f0a62e", "#9560d9", "#25a9c9", "#e0629c", "#7fa83a", "#8793a6"];

const $ = (id) => document.getElementById(id);
const figure = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const count = (n, noun) => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function styled(style, element) {
  Object.assign(element.style, style);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// redraw leaves an unchanged part alone, so that focus and selections survive a poll.
const drawn = new Map();
function redraw(id, data, draw) {
  const text = JSON.stringify(data);
  if (drawn.get(id) !== text) $(id).replaceChildren(...draw());
  drawn.set(id, text);
}

async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(15000),
  });
  if (response.status === 401 && token === sessionStorage.getItem("token")) askForToken(token !== null);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function askForToken(refused) {
  sessionStorage.removeItem("token");
  if (refused) $("login-error").textContent = "That is not the token.";
  $("main").hidden = true;
  $("login").hidden = false;
}

function setState(text, well) {
  $("state").textContent = text;
  $("state").className = `pill ${well ? "allowed" : "denied"}`;
}

function drawMembers(members) {
  const colour = (i) => colours[i % colours.length];
  redraw("ring", members, () => {
    const gap = members.filter((m) => m.share > 0).length > 1 ? 0.006 : 0;
    let start = 0;
    const arcs = members.map((m, i) => {
      const length = Math.max(m.share - gap, m.share / 2);
      const dashes = { pathLength: 1, "stroke-dasharray": `${length} 1`, "stroke-dashoffset": -start };
      start += m.share;
      return svg("circle", { r: 84, stroke: colour(i), ...dashes }, svg("title", {}, m.name));
    });
    return [...arcs,
      svg("text", { y: 6, class: "count" }, members.length),
      svg("text", { y: 27 }, members.length === 1 ? "member" : "members")];
  });
  redraw("members", members, () => members.map((m, i) => html("li", {},
    styled({ background: colour(i) }, html("i", {})),
    html("span", {}, html("code", {}, m.name),
      html("small", {}, [m.addr, m.self && "this one", m.leaving && "leaving"].filter(Boolean).join(" · "))),
    html("b", {}, `${(100 * m.share).toFixed(1)}%`))));
}

let previous;
let rates = [];
function recordRates(overview) {
  const now = { at: performance.now() / 1000, allowed: overview.allowed, denied: overview.denied };
  if (previous) {
    const rate = (series) => Math.max(now[series] - previous[series], 0) / (now.at - previous.at);
    rates = rates.filter((r) => r.at >= now.at - plotSeconds);
    rates.push({ at: now.at, allowed: rate("allowed"), denied: rate("denied") });
    $("allowed-rate").textContent = figure(rate("allowed"));
    $("denied-rate").textContent = figure(rate("denied"));
  }
  previous = now;
}

function drawPlot() {
  const [left, right, top, bottom] = [44, 558, 8, 178];
  const peak = Math.max(4, ...rates.flatMap((r) => [r.allowed, r.denied]));
  const decade = 10 ** Math.floor(Math.log10(peak / 4));
  const step = [1, 2, 3, 5, 10].map((m) => m * decade).find((s) => 4 * s >= peak);
  const x = (r) => right - (right - left) * (previous.at - r.at) / plotSeconds;
  const y = (rate) => bottom - (bottom - top) * rate / (4 * step);
  const parts = [0, 1, 2, 3, 4].map((i) => i * step).flatMap((rate) => [
    svg("line", { x1: left, x2: right, y1: y(rate), y2: y(rate) }),
    svg("text", { x: left - 8, y: y(rate) + 4, "text-anchor": "end" }, rate.toLocaleString("en", { notation: "compact" })),
  ]);
  parts.push(
    svg("text", { x: left, y: 196 }, `${plotSeconds} s ago`),
    svg("text", { x: right, y: 196, "text-anchor": "end" }, "now"));
  for (const series of rates.length ? ["allowed", "denied"] : []) {
    const points = rates.map((r) => `${x(r)},${y(r[series])}`).join(" ");
    parts.push(
      svg("polygon", { class: series, points: `${x(rates[0])},${bottom} ${points} ${right},${bottom}` }),
      svg("polyline", { class: series, points }));
  }
  $("plot").replaceChildren(...parts);
}

let policies = [];
function drawPolicies() {
  const chosen = $("policy").value;
  $("lookup-policy").textContent = chosen && `of ${chosen}`;
  redraw("policy-choices", [policies, chosen], () => policies.map((name) =>
    html("button", { ariaPressed: name === chosen, onclick: () => choosePolicy(name) }, name)));
}

function choosePolicy(name) {
  $("policy").value = name;
  drawPolicies();
  listLocks();
}

async function refresh() {
  try {
    const overview = await call("v1/overview");
    $("login").hidden = true;
    $("main").hidden = false;
    const self = overview.members.find((m) => m.self);
    $("self").textContent = self ? `as seen from ${self.name}` : "";
    if (self?.leaving) setState("Leaving", false);
    else if (overview.silent) setState(`${count(overview.silent, "member")} not answering`, false);
    else setState("All members answer", true);
    $("keys").textContent = figure(overview.keys);
    $("fallbacks").textContent = figure(overview.fallbacks);
    policies = overview.policies;
    if (!previous) choosePolicy(policies[0] ?? "");
    drawPolicies();
    drawMembers(overview.members);
    recordRates(overview);
    drawPlot();
  } catch {
    setState($("login").hidden ? "The daemon does not answer" : "Token needed", false);
  }
}

// A key with characters that cannot be seen is shown in its escaped form.
function keyText({ key, key_escaped }) {
  const unclear = key === undefined || /\p{C}|^\s|\s$|^esc:/u.test(key);
  return unclear ? key_escaped : key;
}

const keyFields = (text) => text.startsWith("esc:") ? { key_escaped: text } : { key: text };
// roughly keeps the two largest units of a length such as 6d23h58m58s.
const roughly = (length) => length.match(/\d+[a-z]+/g)?.slice(0, 2).join(" ") ?? length;
const lockText = (lock) => lock.locked_for === "forever" ? "Locked forever" : `Locked for ${roughly(lock.locked_for)}`;

let listing = 0;
async function listLocks() {
  const [policy, turn] = [$("policy").value, ++listing];
  let locks = [];
  let note = "Name a policy. It may be one that only embedded members use.";
  try {
    if (policy) {
      const answer = await call(`v1/locks?${new URLSearchParams({ policy, limit: locksShown })}`);
      locks = answer.locks;
      note = answer.truncated ? `More than these ${locksShown} keys are locked.` : locks.length ? "" : "No key is locked.";
      if (!answer.in_config) note += " This daemon’s config has no such policy.";
    }
  } catch (error) {
    note = error.message;
  }
  if (turn !== listing) return;
  $("locks-note").textContent = note;
  $("locks-note").hidden = !note;
  $("locks").hidden = !locks.length;
  $("locks").tBodies[0].replaceChildren(...locks.map((lock) => html("tr", {},
    html("td", {}, html("code", {}, keyText(lock))),
    html("td", {}, roughly(lock.locked_for)),
    html("td", {},
      html("button", { onclick: () => lookUp(policy, keyText(lock)) }, "Look up"),
      unlockButton(policy, lock)))));
}

function unlockButton(policy, lock) {
  const onclick = () => showStatus(call("v1/unlock", { policy, ...keyFields(keyText(lock)) })).then(listLocks);
  return html("button", { className: "unlock", onclick }, "Unlock");
}

function lookUp(policy, text) {
  $("key").value = text;
  showStatus(call(`v1/status?${new URLSearchParams({ policy, ...keyFields(text) })}`));
}

function usageBar(u) {
  const width = `${u.quota ? Math.min(100 * u.used / u.quota, 100) : 100}%`;
  const resets = u.used ? `, resets in ${roughly(u.reset_after)}` : "";
  return html("div", { className: "usage" },
    html("p", {}, html("code", {}, u.limit), html("small", {}, `${figure(u.used)} of ${figure(u.quota)} used${resets}`)),
    html("div", { className: `bar ${u.remaining ? "allowed" : "denied"}` }, styled({ width }, html("div", {}))));
}

async function showStatus(pending) {
  try {
    const s = await pending;
    const spent = s.usage.some((u) => !u.remaining);
    const verdict = s.locked_for ? lockText(s) : spent ? "At its limit" : "Not locked";
    const facts = [s.tier && `Tier ${s.tier}`, count(s.offences, "offence"), `${s.waiting} waiting`];
    if (!s.in_config) facts.push("usage is not shown, as this daemon’s config has no such policy");
    $("result").replaceChildren(
      html("div", { className: "verdict" },
        html("code", {}, keyText(s)),
        html("span", { className: `pill ${s.locked_for || spent ? "denied" : "allowed"}` }, verdict),
        s.locked_for ? unlockButton(s.policy, s) : ""),
      ...s.usage.map(usageBar),
      html("p", { className: "quiet" }, facts.filter(Boolean).join(" · ")));
  } catch (error) {
    $("result").replaceChildren(html("p", { className: "error" }, error.message));
  }
}

$("policy").onchange = () => choosePolicy($("policy").value);
$("lookup").onsubmit = (event) => {
  event.preventDefault();
  lookUp($("policy").value, $("key").value);
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  $("token").value = "";
  refresh();
};

// repeat runs a task while somebody can see the page, and never two at once.
async function repeat(ms, task) {
  if (!document.hidden && $("login").hidden) await task();
  setTimeout(repeat, ms, ms, task);
}
repeat(pollMs, refresh);
repeat(locksMs, listLocks);
