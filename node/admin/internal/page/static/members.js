import { $, code, draw, html, svg } from "./dom.js";
import { figure, length } from "./format.js";

const colours = ["#3b6fe0", "#f0a62e", "#9560d9", "#25a9c9", "#e0629c", "#7fa83a", "#8793a6"];
const colour = (member, i) => member.state === "missing" ? "var(--line)" : colours[i % colours.length];

export function drawMembers(members) {
  drawRing(members);
  // Those that need attention come first, so that a long list does not hide them.
  const rows = members.map((m, i) => [m.state === "up", row(m, i)]).sort(([a], [b]) => a - b);
  draw($("members").tBodies[0], rows.map(([, element]) => element));
}

function drawRing(members) {
  const gap = members.filter((m) => m.share > 0).length > 1 ? 0.008 : 0;
  let start = 0;
  const arcs = members.map((m, i) => {
    const dashes = { pathLength: 1, "stroke-dasharray": `${Math.max(m.share - gap, m.share / 2)} 1`, "stroke-dashoffset": -start };
    start += m.share;
    return m.share > 0 && svg("circle", { r: 84, style: `stroke: ${colour(m, i)}`, ...dashes }, svg("title", {}, m.addr));
  });
  const answering = members.filter((m) => m.state !== "missing").length;
  const caption = answering < members.length ? `of ${members.length}` : answering === 1 ? "member" : "members";
  draw($("ring"), arcs, svg("text", { y: 6, class: "count" }, answering), svg("text", { y: 32 }, caption));
}

function row(m, i) {
  const [tone, state] = {
    up: ["good", "Answers"],
    leaving: ["note", "Leaving"],
    missing: ["bad", m.missing_ms ? `Missing for ${length(m.missing_ms)}` : "No answer"],
  }[m.state];
  const cell = (read) => html("td", { class: "number wide-only" }, m.figures ? read(m.figures) : "–");
  return html("tr", { "data-id": m.name },
    html("td", {}, html("div", { class: "member" },
      html("i", { style: `background: ${colour(m, i)}` }),
      code(m.addr),
      html("small", {}, m.name),
      m.zone && html("span", { class: "tag" }, m.zone),
      m.self && html("span", { class: "tag" }, "this one"))),
    html("td", { class: tone }, state),
    html("td", { class: "number wide-only" }, m.share ? `${(100 * m.share).toFixed(1)}%` : "–"),
    cell((f) => figure(f.keys)),
    cell((f) => figure(f.rate)),
    cell((f) => length(f.backup_lag_ms)),
    cell((f) => length(f.disk_lag_ms)));
}
