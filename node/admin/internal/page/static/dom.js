// Whatever the server sends goes into the page as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const code = (text) => html("code", {}, text);

export const hint = (text) => html("p", { class: "quiet" }, text);

export const bar = (fraction, tone = "") =>
  html("div", { class: `bar ${tone}` }, html("div", { style: `width: ${100 * Math.min(fraction, 1)}%` }));

const handlers = ["onclick", "onchange"];
const absent = (value) => value === false || value === null || value === undefined;
const present = (children) => children.flat().filter((child) => !absent(child) && child !== "");

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (!absent(value)) setAttribute(element, name, value);
  }
  element.append(...present(children));
  return element;
}

// The Content-Security-Policy allows a style only by way of the style object.
function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// draw makes parent's content equal to children while it keeps the nodes that are there, so that focus, selection and
// scrolling outlast a refresh. An element with a data-id is only ever reused for the same data-id.
export function draw(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, i) => {
    // To move a node would take the focus from it, so those before it give way.
    if (node.contains(document.activeElement)) while (parent.childNodes[i] !== node) parent.childNodes[i].remove();
    else if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.id ?? ""}`;

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  for (const name of handlers) old[name] = fresh[name];
  draw(old, ...fresh.childNodes);
  return old;
}

// inUse reports whether somebody may be aiming at a part of element, so that its parts must not change places.
export const inUse = (element) => element.matches(":hover, :has(:focus-visible)");
