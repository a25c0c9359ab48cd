// A run's tasks against time. It is also the list in which to find a task of a large run.
import { h } from "../../lib/dom.js";
import { duration, elapsed, number } from "../../lib/format.js";
import { linkWith } from "../../lib/route.js";
import { now } from "../../lib/time.js";
import { card, name, note, toneOf } from "../../parts/basics.js";
import { percent, presentStates } from "../../parts/charts.js";
import { icon } from "../../parts/icons.js";
import { PAGE_ITEMS, choices, search, steps } from "../../parts/lists.js";

const LABEL_CHARACTERS = 22;
const FAILURES = ["delivery.nacked", "delivery.expired", "delivery.released"];
const LEGEND = [
  ["queued", "queued"],
  ["busy", "running"],
  ["good", "done"],
  ["bad", "failed attempt"],
];

/** A task shows only its last attempt, so the earlier ones come from the audit trail. */
function failedAttempts(records) {
  const [began, attempts] = [new Map(), []];
  for (const { action, task, time, agent, attempt } of records.toReversed()) {
    if (action === "delivery.dispatched") began.set(task, time);
    if (FAILURES.includes(action) && began.has(task)) {
      attempts.push({
        task,
        from: began.get(task),
        to: time,
        label: `Attempt ${attempt} by ${agent}, ${action.split(".")[1]}`,
      });
    }
  }
  return Map.groupBy(attempts, (it) => it.task);
}

function row(task, attempts, share, chosen) {
  const span = (tone, label, from, to) =>
    h("span.span", {
      class: tone,
      title: `${label}: ${elapsed(from, to)}`,
      "--from": percent(share(from)),
      "--size": percent(share(to) - share(from)),
    });
  // A task that is ready again still has the start of the attempt that failed.
  const started = task.state === "ready" ? null : task.started_at;
  const label = h("span", name(task.name, LABEL_CHARACTERS));
  return h(
    "a.lane",
    { key: task.name, href: linkWith({ task: task.name }), "aria-current": task.name === chosen && "true" },
    h("span.label", { class: toneOf(task.state), title: task.name }, icon(task.state), label),
    h("span.unseen", task.state),
    h(
      "span.track",
      task.ready_at &&
        span("queued", task.manual ? "Waiting for a person" : "Queued", task.ready_at, started ?? task.ended_at),
      attempts.map((it) => span("bad", it.label, it.from, it.to)),
      started && span(toneOf(task.state), `Attempt ${task.attempt} by ${task.agent}`, started, task.ended_at),
    ),
    h("span.took", task.ready_at ? elapsed(started ?? task.ready_at, task.ended_at) : "–"),
  );
}

export function timeline({ run, shape, trail }, { task: chosen, state, group, find, from }) {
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
  const share = (time) => (time ? (Date.parse(time) - start) / length : 1);
  const ticks = [0, 1, 2, 3, 4].map((step) => h("span", step ? duration((length * step) / 4000) : "0"));
  const attempts = failedAttempts(trail.records);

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
  const lanes = shown.map((it) => row(it, attempts.get(it.name) ?? [], share, chosen));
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
    ),
  );
}
