// Draws a laid-out graph. Its nodes are links, in reading order, and the arrow keys move between them.
import { h } from "../lib/dom.js";
import { shorten } from "../lib/format.js";
import { icon } from "../parts/icons.js";

const [BACK_OFFSET, ARROW, TEXT_LEFT] = [12, 6, 34];
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Names tend to differ at their ends.
function withoutMiddle(text, most) {
  const [letters, kept] = [[...text], Math.floor((most - 1) / 2)];
  return letters.length > most ? [...letters.slice(0, kept), "…", ...letters.slice(-kept)].join("") : text;
}

/** `describe(node)` gives `{title, detail, icon, tone, href, label, isSelected, isStack, isRound}`. */
export function graph(label, layout, describe) {
  const { width, height, size } = layout;
  const looks = new Map(layout.nodes.map((it) => [it.id, describe(it)]));
  const isLit = (edge) => looks.get(edge.from).isSelected || looks.get(edge.to).isSelected;
  const picture = h(
    "svg.graph",
    { viewBox: `0 0 ${width} ${height}`, "--width": `${width}px`, role: "group", "aria-label": label, onkeydown },
    h(
      "g.edges",
      { "aria-hidden": "true" },
      layout.edges.map((it) => edge(it, size, isLit(it))),
    ),
    h(
      "g.nodes",
      layout.nodes.map((it) => node(it, size, looks.get(it.id))),
    ),
  );
  return h("div.canvas", picture);
}

function edge({ from, to, points, isBack, tone, weight, label }, { width }, isLit) {
  const level = (point) => point.y + (isBack ? BACK_OFFSET : 0);
  const [first, last] = [points[0], points.at(-1)];
  let line = `M${first.x + width} ${level(first)}`;
  points.slice(1).forEach((point, index) => {
    const middle = (points[index].x + width + point.x - ARROW) / 2;
    line += `C${middle} ${level(points[index])} ${middle} ${level(point)} ${point.x - ARROW} ${level(point)}`;
    line += `H${point === last ? point.x - 1 : point.x + width}`;
  });
  const [tip, back] = isBack ? [`${first.x + width} ${level(first)}`, ARROW] : [`${last.x} ${level(last)}`, -ARROW];
  return h(
    "g.edge",
    { key: `${from}\n${to}`, class: [tone, isBack && "back", isLit && "lit"].filter(Boolean).join(" ") },
    label && h("title", label),
    h("path.wire", { d: line, "stroke-width": weight ?? 1.3 }),
    h("path.tip", { d: `M${tip}l${back} -4v8z` }),
  );
}

function node({ id, x, y }, { width, height }, look) {
  const room = width - TEXT_LEFT - 6;
  const box = { width, height, rx: look.isRound ? height / 2 : 8 };
  return h(
    "a.node",
    { key: id, href: look.href, class: look.tone, "aria-label": look.label, "aria-current": look.isSelected && "true" },
    h("title", look.label),
    h(
      "g",
      { transform: `translate(${x} ${y - height / 2})` },
      look.isStack && h("rect.behind", { ...box, x: 5, y: 5 }),
      h("rect.box", box),
      icon(look.icon, { x: 10, y: height / 2 - 9, width: 18, height: 18 }),
      // An inner picture clips letters that are wider than most.
      h(
        "svg.words",
        { x: TEXT_LEFT, width: room, height },
        h("text.title", { y: height / 2 - 3 }, withoutMiddle(look.title, Math.floor(room / 8))),
        h("text.detail", { y: height / 2 + 13 }, shorten(look.detail, Math.floor(room / 5.8))),
      ),
    ),
  );
}

function onkeydown(event) {
  const [across, down] = DIRECTIONS[event.key] ?? [];
  if (across === undefined || event.altKey || event.metaKey) return;
  const origin = event.target.getBoundingClientRect();
  const distance = (element) => {
    const box = element.getBoundingClientRect();
    const [x, y] = [box.x - origin.x, box.y - origin.y];
    const ahead = x * across + y * down;
    return ahead > 4 ? ahead + Math.abs(across ? y / 4 : x * 4) : Infinity;
  };
  const ranked = [...event.currentTarget.querySelectorAll(".node")].map((it) => [distance(it), it]);
  const [nearest] = ranked.filter(([far]) => far < Infinity).sort(([a], [b]) => a - b);
  if (!nearest) return;
  event.preventDefault();
  nearest[1].focus();
}
