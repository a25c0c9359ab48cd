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
  runLink,
  subscriptionLink,
  taskLink,
  tenantLink,
} from "../../parts/basics.js";
import { capOfRun } from "../../parts/caps.js";
import { describeCounts, progress } from "../../parts/charts.js";
import { recordTable } from "../../parts/records.js";
import { runTable } from "../runs.js";
import { cappedNotice, costFacts, loadReachedCaps } from "./cost.js";
import { loadEntries } from "./entries.js";
import { failureNotice } from "./failures.js";
import { labelLinks, labelsOf, originOf } from "./family.js";
import { planGraph, runGraph } from "./graph.js";
import { shapeOf } from "./shape.js";
import { runActions } from "./steer.js";
import { taskPanel } from "./task.js";
import { timeline } from "./timeline.js";

const [LARGE_RUN, RECORDS, SHOWN_RECORDS, SHOWN_CHILDREN] = [500, 300, 10, 10];

const markOf = (run) => JSON.stringify([run.version, run.active_at, run.counts, run.usage]);

/** A large run is megabytes, so its tasks are fetched again only if it has moved. */
async function loadRun(id, earlier) {
  if (earlier?.shape.tasks.size > LARGE_RUN) {
    const summary = await get(path`runs/${id}`, { tasks: false });
    if (markOf(summary) === markOf(earlier.run)) return { run: { ...earlier.run, ...summary }, shape: earlier.shape };
  }
  const run = await get(path`runs/${id}`, { results: false }, { input: 1 });
  return { run, shape: shapeOf(run.tasks) };
}

async function load(params, earlier) {
  const { id = "", task: name, stage } = params;
  const audit = get("audit/latest", { run: id, limit: RECORDS });
  const [{ run, shape }, latest, children, task, history] = await Promise.all([
    loadRun(id, earlier),
    audit,
    get("runs", { parent: id, limit: SHOWN_CHILDREN }),
    name && get(path`runs/${id}/tasks/${name}`, {}, { result: 1, data: 1 }).catch(absent),
    name && audit.then(({ records }) => loadEntries(params, records[0], earlier?.history)),
  ]);
  const caps = await loadReachedCaps(run);
  // The trail also has the records of earlier runs with this id.
  const records = latest.records.filter((it) => it.time >= run.created_at);
  const trail = { records, isWhole: !latest.cursor || records.length < latest.records.length };
  return { run, shape, trail, children, task, history, caps, plan: planGraph(shape, stage, name) };
}

function stallNotice({ id, stalled }) {
  const where = [
    " on ",
    stalled.region ? `${stalled.subscription} in ${stalled.region}` : subscriptionLink(stalled.subscription),
    stalled.agent && [", held by ", agentLink(stalled.agent)],
  ];
  const text = ["The task ", taskLink(id, stalled.task), where, " holds the run up. ", stalled.detail];
  return notice("warn", `Stalled: ${words(stalled.reason)}`, text);
}

function undoNotice({ undo }) {
  const text = ["The run ", runLink(undo), " takes back what was done. This one cannot be retried, but it can be forked."];
  return notice("warn", "It has an undo run.", text);
}

function childrenCard({ run, children: { runs, cursor } }) {
  const all = h("a", { href: link("runs", { parent: run.id }) }, cursor ? "All of them" : "As a list");
  return runs.length > 0 && card("Child runs", runTable(runs, { parent: run }), all);
}

function summary({ run, caps }) {
  const pairs = [
    ["State", badge(caps.length ? "capped" : run.stalled ? "stalled" : run.state)],
    ["Tasks", h("div.beside", progress(run.counts), muted(describeCounts(run.counts)))],
    ["Started", ago(run.created_at)],
    ["Duration", elapsed(run.created_at, run.ended_at)],
    ["Deadline", !run.ended_at && run.deadline_at && ago(run.deadline_at)],
    ["Submitted by", agentLink(run.agent)],
    ["Tenant", tenantLink(run.tenant)],
    ...costFacts(run.usage, capOfRun(run)),
    ["Origin", originOf(run)],
    ["Trace", h("code", run.trace_id)],
    ["Input", json(run.input, "Show")],
    ["Labels", labelLinks(labelsOf(run))],
  ];
  return h("div.card.padded", facts(pairs));
}

function render(data, params) {
  const { run, shape, task } = data;
  const { records } = data.trail;
  const whole = h("a", { href: link("audit", { run: run.id }) }, "Whole trail");
  return [
    data.caps.map((cap) => cappedNotice(run, cap)),
    run.stalled && stallNotice(run),
    failureNotice(run, shape),
    run.undo && undoNotice(run),
    summary(data),
    h(
      "div.split",
      h("div.stack", runGraph(data.plan, params), timeline(data, params)),
      task && taskPanel(data),
    ),
    childrenCard(data),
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
