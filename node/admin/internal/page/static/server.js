// Calls to the member that serves the page. Every path is relative, so that the page works under any prefix.

import { $, draw } from "./dom.js";
import { sentence } from "./format.js";

// One origin may serve the pages of several clusters, each under its own path.
const tokenName = `ringfence token ${location.pathname}`;
const timeoutMs = 15000;

// session.cluster is the latest answer of v1/cluster.
export const session = { cluster: null };

export const needsToken = () => !$("login").hidden;

export const get = (path, query, signal) =>
  call(`${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, { signal });

// Every change that the page makes is safe to repeat, a grant or a credit by way of its id.
export const post = (path, body, id) =>
  call(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...id && { "Idempotency-Key": id } } })
    .catch((error) => Promise.reject(error.inDoubt ? new Error(`${error.message} The change may have been made. It is safe to try again.`) : error));

const failure = (message, inDoubt, incomplete) => Object.assign(new Error(message), { inDoubt, incomplete });

async function call(path, request) {
  const token = sessionStorage.getItem(tokenName);
  const headers = { ...request.headers, ...token && { Authorization: `Bearer ${token}` } };
  const signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), request.signal].filter(Boolean));
  const response = await fetch(path, { ...request, headers, signal })
    .catch(() => Promise.reject(failure("This member does not answer.", true)));
  if (response.status === 401 && token === sessionStorage.getItem(tokenName)) askForToken(token !== null);
  // A proxy in between may answer with a page of its own.
  const answer = await response.json().catch(() => null);
  if (answer?.error) throw failure(inPageTerms(String(answer.error)), answer.code === "in_doubt", answer.code === "incomplete");
  if (!answer || !response.ok) throw failure(`The answer has status ${response.status}, and no figures.`, true);
  return answer;
}

// An error names the field of a request or of a program, and the page's reader sees neither.
const inPageTerms = (message) => sentence(message
  .replace(/^("\w+"|limits\[\d+\]): /, "")
  .replace(/^invalid Policy\.Name/, "invalid policy name")
  .replace(/^(invalid \w+): ringfence: invalid Policy\.\S+:/, "$1:")
  .replace(/\bMaxKeys(, which is \S+ in a daemon)?/, "the limit on keys"));

function askForToken(refused) {
  sessionStorage.removeItem(tokenName);
  draw($("login-error"), refused && "That is not the token.");
  $("dialog").close();
  $("main").hidden = $("sign-in").hidden = $("sign-out").hidden = true;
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
  $("sign-in").onclick = () => askForToken(false);
  $("login").onsubmit = (event) => {
    event.preventDefault();
    // A token is often copied with the header or the quotes around it.
    const token = $("token").value.match(/^\s*(?:-H\s+)?(["']?)(?:authorization:\s*)?(?:bearer\s+)?([!-~][ -~]*?)\1\s*$/i)?.[2];
    if (!token) return draw($("login-error"), "That is not the token: it has a character that no token has.");
    sessionStorage.setItem(tokenName, token);
    $("token").value = "";
    draw($("login-error"));
    $("login").hidden = true;
    $("sign-out").hidden = false;
    then();
  };
}

// feed repeats a question while somebody can see the page, and shows each answer, or { error }. It gives a function
// that asks anew after a delay. Any earlier question is then aborted, and its answer dropped however late it comes.
export function feed(restMs, ask, show) {
  let latest;
  let timer;
  async function run({ signal }) {
    let answer;
    if (!document.hidden && !needsToken()) answer = await ask(signal)?.catch((error) => ({ error: error.message }));
    if (signal.aborted) return;
    timer = setTimeout(run, restMs(), latest);
    if (answer) show(answer);
  }
  return (delayMs = 0) => {
    clearTimeout(timer);
    latest?.abort();
    timer = setTimeout(run, delayMs, latest = new AbortController());
  };
}

// typingMs is how long a field waits for the next keystroke before it asks.
export const typingMs = 250;
