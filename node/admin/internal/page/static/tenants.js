// Who shares a key.

import { heading, number, table } from "./bill.js";
import { bar, html } from "./dom.js";
import { count, figure } from "./format.js";
import { keyCode, named } from "./names.js";

export function tenants({ sharing }) {
  if (!sharing) return false;
  const { contended, count: all, tenants: listed } = sharing;
  const slots = listed.some((t) => t.slots);
  const caption = [
    `Shared by ${count(all, "tenant")}`,
    html("small", {}, contended ? "It is contended, so each is held to its share." : "There is enough for all.",
      all > listed.length && ` These ${listed.length} have had most of late.`),
  ];
  return table("tenants", caption,
    [heading("Tenant"), html("td", { class: "wide-only" }), ...["Share", "Weight", "Waiting", slots && "Slots"].filter(Boolean).map((text) => heading(text, "number"))],
    listed.map((t) => named({ ...t, key: t.name, key_escaped: t.name_escaped })).map((t) => html("tr", { "data-id": t.key },
      html("td", {}, t.key ? keyCode(t.key) : "No tenant"), html("td", { class: "wide-only" }, bar(t.share)),
      html("td", { class: "number" }, `${figure(100 * t.share)}%`), number(t.weight), number(t.waiting), slots && number(t.slots))));
}
