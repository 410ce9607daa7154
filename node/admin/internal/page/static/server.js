// Calls to the member that serves the page. Every path is relative, so that the page works under any prefix.

import { $, draw } from "./dom.js";

// One origin may serve the pages of several clusters, each under its own path.
const tokenName = `ringfence token ${location.pathname}`;
const timeoutMs = 15000;
const pendingMs = 500;

export const session = { writable: false };

export const needsToken = () => !$("login").hidden;

export const get = (path, query = {}) =>
  call(`${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, {});

export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

async function call(path, request) {
  const token = sessionStorage.getItem(tokenName);
  const headers = { "Content-Type": "application/json", ...token && { Authorization: `Bearer ${token}` } };
  const response = await fetch(path, { ...request, headers, signal: AbortSignal.timeout(timeoutMs) })
    .catch(() => Promise.reject(new Error("This member does not answer.")));
  if (response.status === 401 && token === sessionStorage.getItem(tokenName)) askForToken(token !== null);
  // A proxy in between may answer with a page of its own.
  const answer = await response.json().catch(() => ({ error: `The answer has status ${response.status}, and no figures.` }));
  if (answer.error || !response.ok) throw new Error(answer.error ?? `The answer has status ${response.status}.`);
  return answer;
}

function askForToken(refused) {
  sessionStorage.removeItem(tokenName);
  draw($("login-error"), refused && "That is not the token.");
  $("dialog").close();
  $("main").hidden = $("sign-out").hidden = true;
  $("login").hidden = false;
  $("token").focus();
}

// offerSignIn wires the token's form, which calls then once it has a token to try.
export function offerSignIn(then) {
  $("sign-out").hidden = sessionStorage.getItem(tokenName) === null;
  $("sign-out").onclick = () => {
    sessionStorage.removeItem(tokenName);
    location.reload();
  };
  $("login").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(tokenName, $("token").value.trim());
    $("token").value = "";
    draw($("login-error"));
    $("login").hidden = true;
    $("sign-out").hidden = false;
    then();
  };
}

// feed repeats a question while somebody can see the page, and shows each answer, or { error }. It gives a function
// that asks anew after a delay; the answer to any earlier question is then dropped, however late it comes.
export function feed(everyMs, ask, show) {
  let latest = 0;
  let timer;
  async function run(turn) {
    let answer;
    if (!document.hidden && !needsToken()) answer = await ask()?.catch((error) => ({ error: error.message }));
    if (turn !== latest) return;
    timer = setTimeout(run, answer?.pending ? pendingMs : everyMs, turn);
    if (answer) show(answer);
  }
  return (delayMs = 0) => {
    clearTimeout(timer);
    timer = setTimeout(run, delayMs, ++latest);
  };
}

// typingMs is how long a field waits for the next keystroke before it asks.
export const typingMs = 250;
