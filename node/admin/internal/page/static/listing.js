// What the two lists that walk every key have in common. The server keeps each walk's result for a time that grows with
// its cost, so a list says how old it is, and can be told to walk again.

import { $, draw } from "./dom.js";
import { ago } from "./format.js";
import { feed, get } from "./server.js";

const everyMs = 2000;
// An operator who asks a new question gets no answer older than this.
const recentMs = 5000;

// listing shows the answers of v1/page/<name> to query(), unless that is null. It tells show whether the operator asked
// for this answer. It gives three functions: askAnew for a new question, changed for another page of the same answer,
// and relist for when the keys have changed.
export function listing(name, query, show) {
  let fresh = false;
  let awaited = true;
  let newQuestion = true;
  const refresh = feed(everyMs, () => {
    const [q, wasFresh] = [query(), fresh];
    fresh = false;
    return q && get(`v1/page/${name}`, { ...q, fresh: wasFresh });
  }, (answer) => {
    const trouble = answer.error ?? answer.failure;
    const age = answer.listed ? `Listed ${ago(answer.age_ms)}` : "";
    draw($(`${name}-age`), answer.pending ? age ? `${age}, listing again…` : "Listing…" : age);
    const note = answer.listed && show(answer, awaited);
    draw($(`${name}-note`), trouble ? `The keys could not be listed. ${trouble}` : note);
    awaited &&= answer.pending;
    const tooOld = newQuestion && !answer.pending && answer.age_ms > recentMs;
    newQuestion = false;
    if (tooOld) relist();
  });
  const changed = (delayMs) => {
    awaited = true;
    refresh(delayMs);
  };
  const askAnew = (delayMs) => {
    newQuestion = true;
    changed(delayMs);
  };
  const relist = () => {
    fresh = true;
    changed();
  };
  $(`${name}-refresh`).onclick = relist;
  return { askAnew, changed, relist };
}
