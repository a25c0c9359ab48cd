// Views describe a tree with h(), and render() makes the page match it by changing only what differs.
// So a refresh keeps focus, scroll, typed text and open details. Strings only ever become text nodes.
const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/**
 * `h("a.button", {href}, ...children)`. The properties may be left out.
 * `key` tells siblings apart, and `onshow` is called with the element once it is in the page.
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
  const focused = document.activeElement;
  patchChildren(parent, flatten(children));
  // Moving an element takes its focus away.
  if (focused?.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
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
  patchChildren(node, child.children);
  for (const name in { ...before, ...child.props }) {
    if (name !== "key" && before[name] !== child.props[name]) setProperty(node, name, child.props[name]);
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
