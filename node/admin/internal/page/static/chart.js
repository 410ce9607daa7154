// The last minute's rates, as this page saw them. Where it saw nothing, the lines have a gap.

import { $, draw, html, svg } from "./dom.js";

const spanMs = 60000;
const series = [["allowed", "good", "allowed"], ["denied", "bad", "denied"], ["dry_run", "warning", "dry run would deny"]];
const compact = new Intl.NumberFormat("en", { notation: "compact" });

let runs = [];

// record adds the rates at one instant. With none, the line breaks.
export function record(at, rates) {
  if (!rates || !runs.length) runs.push([]);
  if (rates) runs.at(-1).push({ at, ...rates });
}

export function drawChart(now) {
  runs = runs.map((run) => run.filter((point) => now - point.at <= spanMs)).filter((run, i) => run.length || i === runs.length - 1);
  const points = runs.flat();
  const shown = series.filter(([name]) => name !== "dry_run" || points.some((point) => point.dry_run));
  const { width, height } = $("plot").getBoundingClientRect();
  const [left, right, top, bottom] = [40, width - 2, 8, height - 20];
  const peak = Math.max(4, ...points.flatMap((point) => shown.map(([name]) => point[name])));
  const decade = 10 ** Math.floor(Math.log10(peak / 4));
  const step = [1, 2, 3, 5, 10].map((m) => m * decade).find((s) => 4 * s >= peak);
  const x = (point) => right - (right - left) * (now - point.at) / spanMs;
  const y = (rate) => bottom - (bottom - top) * rate / (4 * step);

  const grid = [0, 1, 2, 3, 4].map((i) => i * step).flatMap((rate) => [
    svg("line", { x1: left, x2: right, y1: y(rate), y2: y(rate) }),
    svg("text", { x: left - 8, y: y(rate) + 4, "text-anchor": "end" }, compact.format(rate)),
  ]);
  const lines = shown.flatMap(([name, tone]) => runs.filter((run) => run.length).flatMap((run) => {
    const path = run.map((point) => `${x(point)},${y(point[name])}`).join(" ");
    return [
      svg("polygon", { class: tone, points: `${x(run[0])},${bottom} ${path} ${x(run.at(-1))},${bottom}` }),
      svg("polyline", { class: tone, points: path }),
    ];
  }));
  draw($("plot"), grid, lines,
    svg("text", { x: left, y: height - 3 }, "a minute ago"),
    svg("text", { x: right, y: height - 3, "text-anchor": "end" }, "now"));
  draw($("legend"), shown.map(([, tone, label]) => html("span", { class: tone }, label)));
}
