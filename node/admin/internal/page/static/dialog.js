import { $, draw, html } from "./dom.js";

export const field = (label, attributes, tag = "input", ...children) => html("label", {},
  html("span", { class: "quiet" }, label),
  html(tag, { required: true, autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes }, ...children));

let asked = 0;

// ask shows a form, and gives its values to act once. It stays open, with the error, if that fails.
export function ask(title, verb, body, act) {
  const turn = ++asked;
  const busy = (is) => $("confirm").ariaDisabled = is;
  busy(false);
  draw($("dialog-title"), title);
  draw($("confirm"), verb);
  draw($("dialog-error"));
  $("dialog-body").replaceChildren(...body.filter(Boolean));
  $("dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    if ($("confirm").ariaDisabled === "true") return;
    busy(true);
    const failure = await act(Object.fromEntries(new FormData(event.target))).then(() => null, (error) => error);
    if (turn !== asked) return;
    busy(false);
    if (failure) draw($("dialog-error"), failure.message);
    else $("dialog").close();
  };
  $("dialog").showModal();
}

$("cancel").onclick = () => $("dialog").close();

// The second click of a double click lands on whatever the first one brought up or uncovered, so it counts only if it
// is on the same button, and that button changes no key.
let clicked;
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button && (button !== clicked || button === $("confirm"))) {
    event.preventDefault();
    event.stopPropagation();
  }
  if (event.detail <= 1) clicked = button;
}, { capture: true });
