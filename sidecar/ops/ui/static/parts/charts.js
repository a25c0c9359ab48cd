// Bars and plots.
import { h } from "../lib/dom.js";
import { clock, number, sum } from "../lib/format.js";
import { now } from "../lib/time.js";
import { toneOf } from "./basics.js";

export const TASK_STATES = ["done", "running", "ready", "failed", "skipped", "cancelled", "waiting"];
const [WIDTH, HEIGHT, SHORTEST_MS] = [600, 100, 60_000];

export const percent = (share) => `${(100 * Math.min(1, Math.max(0, share))).toFixed(2)}%`;
export const presentStates = (counts) => TASK_STATES.filter((state) => counts[state]);
export const describeCounts = (counts) =>
  presentStates(counts)
    .map((it) => `${number(counts[it])} ${it}`)
    .join(", ");

/** A run's tasks by state. */
export function progress(counts) {
  const [total, label] = [sum(Object.values(counts)), describeCounts(counts)];
  const part = (state) => h("span", { key: state, class: toneOf(state), "--size": percent(counts[state] / total) });
  const parts = presentStates(counts).filter((state) => state !== "waiting");
  return h("span.bar", { role: "img", "aria-label": label, title: label }, parts.map(part));
}

export const meter = (share, tone) => h("span.bar", h("span", { class: tone, "--size": percent(share) }));

/** A backlog is sampled when it moves, so it is drawn in steps, up to now. */
export function backlogPlot(samples, withAxes) {
  const points = samples.map((it) => [Date.parse(it.time), it.backlog]);
  const end = Math.max(now(), points.at(-1)[0]);
  const start = Math.min(points[0][0], end - SHORTEST_MS);
  const peak = Math.max(...points.map(([, backlog]) => backlog));
  const top = Math.max(2, peak + (peak % 2));
  const x = (time) => (((time - start) / (end - start)) * WIDTH).toFixed(1);
  const y = (backlog) => (HEIGHT * (1 - backlog / top)).toFixed(1);
  // A lone sample is the one of now: nothing has moved for longer than the plot shows.
  const left = points.length > 1 ? x(points[0][0]) : 0;
  const line = `M${left} ${y(points[0][1])}${points.map(([time, it]) => `H${x(time)}V${y(it)}`).join("")}H${WIDTH}`;
  const label = `Backlog since ${clock(start)}: at most ${number(peak)}, now ${number(points.at(-1)[1])}`;
  const plot = h(
    "svg.plot",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("title", label),
    withAxes && h("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((level) => `M0 ${level}H${WIDTH}`).join("") }),
    h("path.area", { d: `${line}V${HEIGHT}H${left}Z` }),
    h("path.line", { d: line }),
  );
  if (!withAxes) return plot;
  const axis = (name, labels) =>
    h(
      `div.${name}`,
      labels.map((text) => h("span", text)),
    );
  const times = [clock(start), clock((start + end) / 2), "now"];
  return h("div.axes", axis("levels", [top, top / 2, 0].map(number)), plot, axis("times", times));
}
