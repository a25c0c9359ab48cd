// Views describe a tree with h(), and render() makes the page match it by changing only what differs.
// So a refresh keeps focus, scroll, typed text and open details. Strings only ever become text nodes.
import { isInUse } from "./steady.js";

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();
// A pointer may rest on a button for hours, while rows come and go.
const MOST_GONE = 100;
let mayHold = true;

/**
 * `h("a.button", {href}, ...children)`. The properties may be left out.
 * `key` tells siblings apart, and `onshow` is called with the element once it is in the page.
 * The children of a `steady` element keep their places while it is in use.
 * With `steady: "still"` they stay just as they are, for rows that only pass by and never go.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag, props, flatten(rest));
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children, identity: `${tag} ${props.key ?? props.class?.split(" ")[0]}` });
  }
}

function flatten(children) {
  const shown = children.flat(Infinity).filter((it) => it != null && it !== false && it !== "");
  return shown.map((it) => (it instanceof Description ? it : String(it)));
}

export function render(parent, ...children) {
  const [focused, around] = [document.activeElement, []];
  for (let it = focused; it && it !== parent; it = it.parentElement) around.push(it);
  patchChildren(parent, flatten(children));
  if (focused !== document.body && parent.contains(around.findLast((it) => it.isConnected))) keepFocus(around);
}

/** For the answer to another question, such as the next page, where no earlier row is worth keeping. */
export function renderAfresh(parent, ...children) {
  mayHold = false;
  try {
    render(parent, ...children);
  } finally {
    mayHold = true;
  }
}

/** Moving an element takes its focus away. If it has gone, the nearest element `around` it gets the focus. */
function keepFocus(around) {
  const heir = around.find((it) => it.isConnected && !it.matches("[data-gone] button"));
  if (heir === document.activeElement) return;
  if (heir.tabIndex < 0) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

/** No child moves: one that has gone is marked, and a new one goes last. */
function holdChildren(parent, children) {
  const wanted = Map.groupBy(children, (child) => child.identity);
  for (const node of parent.children) {
    const child = wanted.get(described.get(node).identity)?.shift();
    node.toggleAttribute("data-gone", !child);
    if (child) patch(node, child);
  }
  const room = Math.max(0, children.length + MOST_GONE - parent.children.length);
  for (const child of [...wanted.values()].flat().slice(0, room)) patch(parent.appendChild(create(parent, child)), child);
}

function patchSteadily(parent, children) {
  const holds = mayHold && parent.isConnected && isInUse(parent);
  if (holds && described.get(parent).props.steady !== "still") holdChildren(parent, children);
  const isOutOfPlace = (node, index) => described.get(node).identity !== children[index]?.identity;
  parent.toggleAttribute("data-held", holds && [...parent.children].some(isOutOfPlace));
  if (holds) return;
  for (const node of parent.children) node.removeAttribute("data-gone");
  patchChildren(parent, children);
}

function patchChildren(parent, children) {
  const spare = Map.groupBy(parent.childNodes, (node) => described.get(node)?.identity);
  const nodes = children.map((child) => spare.get(child.identity)?.shift() ?? create(parent, child));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    patch(node, children[index]);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
}

function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(node, child) {
  if (typeof child === "string") {
    if (node.data !== child) node.data = child;
    return;
  }
  const before = described.get(node)?.props ?? {};
  if (!described.has(node) && child.props.onshow) queueMicrotask(() => child.props.onshow(node));
  described.set(node, child);
  (child.props.steady ? patchSteadily : patchChildren)(node, child.children);
  for (const name in { ...before, ...child.props }) {
    if (name === "key" || name === "steady") continue;
    if (before[name] !== child.props[name]) setProperty(node, name, child.props[name]);
  }
}

function setProperty(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "value") node.value = value ?? "";
  // The content security policy forbids style attributes, but not the style object.
  else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
