// One run: why it is stalled, its graph, its timeline, and the chosen task.
import { absent, get, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { elapsed, words } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import {
  agentLink,
  ago,
  badge,
  card,
  facts,
  json,
  muted,
  notice,
  subscriptionLink,
  taskLink,
} from "../../parts/basics.js";
import { describeCounts, progress } from "../../parts/charts.js";
import { recordTable } from "../../parts/records.js";
import { failureNotice } from "./failures.js";
import { planGraph, runGraph } from "./graph.js";
import { shapeOf } from "./shape.js";
import { runActions } from "./steer.js";
import { taskPanel } from "./task.js";
import { timeline } from "./timeline.js";

const [LARGE_RUN, RECORDS, SHOWN_RECORDS] = [500, 300, 10];

const markOf = (run) => JSON.stringify([run.version, run.active_at, run.counts]);

/** A large run is megabytes, so its tasks are fetched again only if it has moved. */
async function loadRun(id, earlier) {
  if (earlier?.shape.tasks.size > LARGE_RUN) {
    const summary = await get(path`runs/${id}`, { tasks: false });
    if (markOf(summary) === markOf(earlier.run)) return { run: { ...earlier.run, ...summary }, shape: earlier.shape };
  }
  const run = await get(path`runs/${id}`, { results: false }, { input: 1 });
  return { run, shape: shapeOf(run.tasks) };
}

async function load({ id = "", task: name, stage }, earlier) {
  const [{ run, shape }, latest, task] = await Promise.all([
    loadRun(id, earlier),
    get("audit/latest", { run: id, limit: RECORDS }),
    name && get(path`runs/${id}/tasks/${name}`, {}, { result: 1, data: 1 }).catch(absent),
  ]);
  // The trail also has the records of earlier runs with this id.
  const records = latest.records.filter((it) => it.time >= run.created_at);
  const trail = { records, isWhole: !latest.cursor || records.length < latest.records.length };
  return { run, shape, trail, task, plan: planGraph(shape, stage, name) };
}

function stallNotice({ id, stalled }) {
  const where = [
    " on ",
    subscriptionLink(stalled.subscription),
    stalled.agent && [", held by ", agentLink(stalled.agent)],
  ];
  const text = ["The task ", taskLink(id, stalled.task), where, " holds the run up. ", stalled.detail];
  return notice("warn", `Stalled: ${words(stalled.reason)}`, text);
}

function summary(run) {
  const pairs = [
    ["State", badge(run.stalled ? "stalled" : run.state)],
    ["Tasks", h("div.beside", progress(run.counts), muted(describeCounts(run.counts)))],
    ["Started", ago(run.created_at)],
    ["Duration", elapsed(run.created_at, run.ended_at)],
    ["Deadline", !run.ended_at && run.deadline_at && ago(run.deadline_at)],
    ["Submitted by", agentLink(run.agent)],
    ["Trace", h("code", run.trace_id)],
    ["Input", json(run.input, "Show")],
  ];
  return h("div.card.padded", facts(pairs));
}

function render(data, params) {
  const { run, shape, task } = data;
  const { records } = data.trail;
  const whole = h("a", { href: link("audit", { run: run.id }) }, "Whole trail");
  return [
    run.stalled && stallNotice(run),
    failureNotice(run, shape),
    summary(run),
    h(
      "div.split",
      h("div.stack", runGraph(data.plan, params), timeline(data, params)),
      task && taskPanel(data),
    ),
    records.length > 0 && card("Latest activity", recordTable(records.slice(0, SHOWN_RECORDS)), whole),
  ];
}

export default {
  title: ({ id }) => id ?? "Run",
  parent: { name: "runs", label: "Runs" },
  load,
  actions: runActions,
  render,
};
