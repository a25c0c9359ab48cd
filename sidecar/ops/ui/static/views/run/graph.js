// A run's graph. A long one is shown some stages at a time.
import { graph } from "../../graph/drawing.js";
import { layOut } from "../../graph/layout.js";
import { elapsed, number, relative } from "../../lib/format.js";
import { linkWith } from "../../lib/route.js";
import { card, toneOf } from "../../parts/basics.js";
import { describeCounts } from "../../parts/charts.js";
import { steps } from "../../parts/lists.js";
import { linkToTask } from "./steps.js";
import { countStates, hasEnded, lookOf } from "./shape.js";

const SIZE = { width: 172, height: 48, gap: 48 };
const [WHOLE_UP_TO, STAGES_AT_ONCE] = [12, 5];
// A group looks like the first of these that any of its tasks is.
const URGENCY = ["failed", "running", "ready", "suspended", "waiting", "cancelled", "skipped", "done"];

/** Without a wanted stage, a long graph opens at the chosen task, or else where the work is. */
export function planGraph({ tasks, list, stages }, wanted, chosen) {
  const width = stages.length > WHOLE_UP_TO ? STAGES_AT_ONCE : stages.length;
  const focus = tasks.get(chosen) ?? list.find((it) => it.state === "failed" || !hasEnded(it));
  const start = wanted ? Number.parseInt(wanted) || 0 : (focus?.stage ?? 0) - 1;
  const first = Math.max(0, Math.min(start, stages.length - width));
  const nodes = stages.slice(first, first + width).flatMap((stage, column) => stage.map((it) => summarise(it, column)));
  const edges = nodes.flatMap((node) => {
    const needs = node.members.flatMap((task) => task.needs).map((name) => tasks.get(name));
    const sources = new Set(needs.filter((it) => it.stage >= first).map((it) => it.node));
    return [...sources].map((from) => ({ from, to: node.id, tone: node.state === "running" && "flowing" }));
  });
  return { layout: layOut(nodes, edges, SIZE), first, width, total: stages.length };
}

function summarise(node, column) {
  const counts = countStates(node.members);
  const looks = new Set(node.members.map(lookOf));
  return { ...node, column, counts, state: URGENCY.find((state) => looks.has(state)) };
}

function describeTask(task) {
  if (task.no_subscriber) return "no subscriber";
  if (lookOf(task) === "suspended") return `waits at ${task.waiting_for.step}`;
  if (task.delayed_until) return `delayed, ready ${relative(task.delayed_until)}`;
  if (task.state === "ready" && task.last_failure) return `try ${task.last_failure.attempt} failed`;
  if (task.state === "ready") return task.manual ? "waits for approval" : `queued for ${task.to}`;
  if (!task.started_at) return `${task.state} · ${task.to ?? "manual"}`;
  const time = elapsed(task.started_at, task.ended_at);
  return `${task.attempt > 1 ? `try ${task.attempt}` : time} · ${task.agent ?? task.to}`;
}

export function runGraph({ layout, first, width, total }, params) {
  function describe({ id, members, counts, state }) {
    const [task] = members;
    const look = { icon: state === "ready" && task.manual ? "approvals" : state, tone: toneOf(state) };
    if (members.length === 1) {
      const [detail, href] = [(task.region ? `${task.region} · ` : "") + describeTask(task), linkToTask(task.name)];
      const isSelected = params.task === task.name;
      return { ...look, title: task.name, detail, href, isSelected, label: `${task.name}, ${state}, ${detail}` };
    }
    const kind = members.every((it) => it.to === task.to) ? (task.to ?? "manual") : "other";
    const place = task.region && members.every((it) => it.region === task.region) ? `@${task.region}` : "";
    const title = `${number(members.length)} × ${kind}${place}`;
    const detail = counts.failed ? `${number(counts.failed)} failed` : `${number(counts.done ?? 0)} done`;
    const [href, isSelected] = [linkWith({ group: id, from: null }), params.group === id];
    return { ...look, title, detail, href, isSelected, isStack: true, label: `${title}: ${describeCounts(counts)}` };
  }
  const position = `Stages ${number(first + 1)} to ${number(first + width)} of ${number(total)}`;
  const earlier = first > 0 && linkWith({ stage: Math.max(0, first - width + 1) });
  const later = first + width < total && linkWith({ stage: first + width - 1 });
  return card("Graph", [graph("Tasks", layout, describe), steps(position, earlier, later, ["Earlier", "Later"])]);
}
