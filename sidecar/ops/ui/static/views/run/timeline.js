// A run's tasks against time. It is also the list in which to find a task of a large run.
import { h } from "../../lib/dom.js";
import { clock, dollars, duration, elapsed, number } from "../../lib/format.js";
import { linkWith } from "../../lib/route.js";
import { now } from "../../lib/time.js";
import { card, name, note, toneOf } from "../../parts/basics.js";
import { percent, presentStates } from "../../parts/charts.js";
import { icon } from "../../parts/icons.js";
import { PAGE_ITEMS, choices, search, steps } from "../../parts/lists.js";
import { lookOf } from "./shape.js";
import { linkToTask, stepRows } from "./steps.js";

const LABEL_CHARACTERS = 22;
const ENDINGS = new Map([
  ["delivery.nacked", "bad"],
  ["delivery.expired", "bad"],
  ["delivery.released", "bad"],
  ["delivery.suspended", "busy"],
]);
const LEGEND = [
  ["queued", "queued"],
  ["busy", "running"],
  ["paused", "suspended"],
  ["good", "done"],
  ["bad", "failed attempt"],
];

/** A task shows only its last dispatch, so the earlier ones and the suspensions between them come from the audit trail. */
function earlierSpans(records) {
  const [began, suspended, spans] = [new Map(), new Map(), []];
  for (const { action, task, time, agent, attempt } of records.toReversed()) {
    if (action === "delivery.dispatched") began.set(task, time);
    if (action === "delivery.suspended") suspended.set(task, time);
    if (ENDINGS.has(action) && began.has(task)) {
      const label = `Attempt ${attempt} by ${agent}, ${action.split(".")[1]}`;
      spans.push({ task, tone: ENDINGS.get(action), label, from: began.get(task), to: time });
    }
    if (action === "event.woken" && suspended.has(task)) {
      spans.push({ task, tone: "paused", label: "Suspended", from: suspended.get(task), to: time });
    }
  }
  return Map.groupBy(spans, (it) => it.task);
}

/** Places things on a track that stands for `length` milliseconds. A span without an end lasts to the track's. */
function axisOf(start, length) {
  const share = (time) => (time ? (Date.parse(time) - start) / length : 1);
  return {
    span: (tone, label, from, to) =>
      h("span.span", {
        class: tone,
        title: `${label}: ${elapsed(from, to)}`,
        "--from": percent(share(from)),
        "--size": percent(share(to) - share(from)),
      }),
    mark: (kind, label, time) =>
      h("span.mark", { class: kind, title: `${label}: ${clock(time)}`, "--from": percent(share(time)) }),
  };
}

/** `isCut` says that the audit records of earlier dispatches may be missing. */
function row(task, earlier, { span }, chosen, isCut) {
  const look = lookOf(task);
  // A task that is ready again still has the start of the attempt that failed.
  const started = task.state === "ready" ? null : task.started_at;
  const suspended = look === "suspended" ? [started, task.waiting_for.since].sort().at(-1) : null;
  const delayed = task.delayed_until && new Date(Date.parse(task.delayed_until) - task.delay * 1000).toISOString();
  const wait =
    isCut && task.attempt > 1
      ? ["queued unsure", "Queued, or in an earlier attempt"]
      : ["queued", task.manual ? "Waiting for a person" : "Queued"];
  const label = h("span", name(task.name, LABEL_CHARACTERS));
  return h(
    "a.lane",
    { key: task.name, href: linkToTask(task.name), "aria-current": task.name === chosen && "true" },
    h("span.label", { class: toneOf(look), title: task.name }, icon(look), label),
    h("span.unseen", look),
    h(
      "span.track",
      delayed && span("queued", "Delayed", delayed),
      task.ready_at && span(...wait, task.ready_at, started ?? task.ended_at),
      earlier.map((it) => span(it.tone, it.label, it.from, it.to)),
      started &&
        span(toneOf(task.state), `Attempt ${task.attempt} by ${task.agent}`, started, suspended ?? task.ended_at),
      suspended && span("paused", `Suspended at ${task.waiting_for.step}`, suspended),
    ),
    h(
      "span.took",
      task.ready_at ? elapsed(suspended ?? started ?? task.ready_at, task.ended_at) : "–",
      task.usage.usd > 0 && h("small", dollars(task.usage.usd)),
    ),
  );
}

export function timeline({ run, shape, trail, task, history }, params) {
  const { task: chosen, state, group, find, from } = params;
  const matches = (it) =>
    (!state || it.state === state) &&
    (!group || it.node === group) &&
    (!find || it.name.toLowerCase().includes(find.toLowerCase()));
  const tasks = shape.list.filter(matches);
  const first = Math.max(0, Math.min(Number.parseInt(from) || 0, tasks.length - 1));
  const shown = tasks.slice(first, first + PAGE_ITEMS);

  const start = Date.parse(run.created_at);
  const end = run.ended_at ? Date.parse(run.ended_at) : Math.max(now(), Date.parse(run.active_at));
  const length = Math.max(1, end - start);
  const axis = axisOf(start, length);
  const ticks = [0, 1, 2, 3, 4].map((step) => h("span", step ? duration((length * step) / 4000) : "0"));
  const earlier = earlierSpans(trail.records);

  const states = presentStates(run.counts).map((it) => [it, `${it} ${number(run.counts[it])}`]);
  const filters = h(
    "div.filters",
    choices("Task state", "state", [["", "all"], ...states], "", { from: null }),
    group && h("a.button", { href: linkWith({ group: null, from: null }) }, "Leave the group"),
    search({ find: "Task name" }, "Find", (values) => linkWith({ ...values, from: null })),
  );
  const position = `Tasks ${number(first + 1)} to ${number(first + shown.length)} of ${number(tasks.length)}`;
  const previous = first > 0 && linkWith({ from: Math.max(0, first - PAGE_ITEMS) });
  const next = first + PAGE_ITEMS < tasks.length && linkWith({ from: first + PAGE_ITEMS });
  const inside = task && history && stepRows(task, history.entries, axis, params);
  // The chosen task's steps are shown whichever page it is on.
  const pinned = inside && !shown.some((it) => it.name === chosen) ? [task] : [];
  const lanes = [...pinned, ...shown].map((it) => [
    row(it, earlier.get(it.name) ?? [], axis, chosen, !trail.isWhole),
    it.name === chosen && inside,
  ]);
  return card(
    "Timeline",
    [
      (shape.list.length > 15 || state || group || find) && filters,
      h("div.lanes", h("div.ruler", { "aria-hidden": "true" }, h("div.ticks", ticks)), lanes),
      shown.length === 0 && note("No task matches."),
      steps(position, previous, next),
    ],
    h(
      "span.legend",
      LEGEND.map(([tone, label]) => h("span", h("i.swatch", { class: tone }), label)),
      inside && h("span", h("i.mark.replay"), "replayed"),
    ),
  );
}
