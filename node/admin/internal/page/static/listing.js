// What the two lists that read every key have in common. Each rests for a time that grows with its cost, so it says how
// old it is, and can be told to read again.

import { giveUpButton } from "./actions.js";
import { $, draw } from "./dom.js";
import { ago } from "./format.js";
import { feed, session } from "./server.js";

const tickMs = 500;

// A list that is known to be out of date rests a tenth as long.
const restMs = (walks, outdated) => walks * (1000 + 0.03 * session.cluster.keys) * (outdated ? 1 : 10);

// listing keeps a list on screen. read gives it, by walks() readings of every key, and version() differs once it is out of
// date. show draws it twice a second, and gives a note. It is told whether the operator asked for what it draws.
// listing gives two functions: relist reads again after a delay, and redraw shows another part of the same answer.
export function listing(name, { read, walks, version, show }) {
  let last;
  let awaited = true;
  const outdated = () => Boolean(last.failure) || last.version !== version();
  const refresh = feed(() => tickMs, async (signal) => {
    if (!session.cluster) return null;
    if (last && performance.now() - last.endedAt < restMs(walks(), outdated())) return last;
    draw($(`${name}-age`), "Listing…");
    const began = { at: performance.now(), version: version() };
    const answer = await read(signal).catch((error) => ({ failure: error.message, incomplete: error.incomplete }));
    signal.throwIfAborted();
    return last = { ...answer, ...began, endedAt: performance.now() };
  }, (answer) => {
    const ageMs = performance.now() - answer.at;
    const note = show(answer, { awaited, ageMs, outdated: outdated() });
    draw($(`${name}-age`), `Listed ${ago(ageMs)}`);
    draw($(`${name}-note`), answer.failure ? `Not every key could be listed. ${answer.failure}` : note, answer.incomplete && [" ", giveUpButton()]);
    awaited = false;
  });
  const redraw = (delayMs) => {
    awaited = true;
    refresh(delayMs);
  };
  const relist = (delayMs) => {
    last = null;
    redraw(delayMs);
  };
  $(`${name}-refresh`).onclick = () => relist();
  return { relist, redraw };
}
