// What a key has bought and what it owes: how its window stands, its credits and its past periods.

import { actionButton, creditLeft } from "./actions.js";
import { code, html } from "./dom.js";
import { clock, figure } from "./format.js";
import { keyCode } from "./names.js";

// sources says what a window's usage was taken from, and what may still be used.
export function sources(u, s) {
  const credit = creditLeft(s);
  const allowance = u.limit.match(/ overage (\d+)/)?.[1];
  if (!u.billed || !(credit || u.rolled_over || u.from_credit || u.overage || u.unlimited || allowance)) return false;
  const part = (name, text) => html("div", {}, html("dt", {}, name), html("dd", {}, text));
  return html("dl", { class: "sources", "data-id": "sources" },
    part("Quota", `${figure(u.included ?? 0)} of ${figure(u.quota - (u.granted ?? 0))}`),
    (u.rolled_over > 0 || / rollover /.test(u.limit)) && part("Rolled over", figure(u.rolled_over ?? 0)),
    part("Credit", `${figure(u.from_credit ?? 0)} spent, ${figure(credit)} left`),
    (u.overage > 0 || u.unlimited || allowance) &&
      part("Overage", `${figure(u.overage ?? 0)}${u.unlimited ? ", with no cap" : allowance ? ` of ${figure(BigInt(allowance))}` : ""}`),
    part("May still use", u.unlimited ? "any amount" : figure(u.remaining)));
}

export const number = (n) => html("td", { class: "number" }, figure(n));

export const table = (id, caption, headings, rows) => rows.length > 0 && html("table", { class: "bill", "data-id": id },
  html("caption", {}, caption), html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));

export const heading = (text, style) => html("th", { class: style }, text);

export const credits = (s) => table("credits", "Credits, in the order of spending",
  [heading("ID"), heading("Left", "number"), heading("Of", "number"), heading("Expires"), html("td", {})],
  (s.credits ?? []).map((credit) => html("tr", { "data-id": credit.id },
    html("td", {}, keyCode(credit.id)), number(credit.left), number(credit.amount),
    html("td", {}, credit.expires ? clock(Date.parse(credit.expires)) : "never"),
    html("td", { class: "number" }, actionButton("void", { ...s, credit })))));

export const endedCredits = (s) => table("ended", "Credits that have ended",
  [heading("ID"), heading("Spent", "number"), heading("Of", "number"), heading("Ended")],
  (s.ended_credits ?? []).map((credit) => html("tr", {},
    html("td", {}, keyCode(credit.id)), number(credit.spent), number(credit.amount),
    html("td", {}, `${credit.amount ? credit.state : "voided in advance"}, ${clock(Date.parse(credit.ended))}`))));

// An invoice has the dates of the limit's zone, in which the API writes them, and not those of the viewer's.
const instant = (text) => text.slice(0, 19).replace(/T00:00:00$|:00$/, "").replace("T", " ");

export const periods = (s) => table("periods", "Past periods",
  [heading("Period"), ...["Used", "Included", "Credit", "Overage"].map((text) => heading(text, "number"))],
  (s.periods ?? []).toSorted((a, b) => Date.parse(b.end) - Date.parse(a.end)).map((p) => html("tr", {},
    html("td", { title: `${p.start} to ${p.end}` }, `${instant(p.start)} to ${instant(p.end)}`, html("small", { class: "wide-only" }, code(p.limit))),
    [p.used, p.included, p.from_credit, p.overage].map(number))));
