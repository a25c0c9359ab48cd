// What a person can do to a whole run. Each request names the version that was shown.
import { path, queryString, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clock, count, gist, number } from "../../lib/format.js";
import { action } from "../../parts/actions.js";
import { json, name, naming, some } from "../../parts/basics.js";
import { describeCounts } from "../../parts/charts.js";
import { isUndo } from "./family.js";
import { forkAction } from "./fork.js";
import { rejectionOf, showRejection, wasFailedByHand } from "./resolve.js";

const MOST_LISTED = 10;

const post = (run, verb, conditions) =>
  send("POST", path`runs/${run.id}/${verb}` + queryString({ if_version: run.version, ...conditions }));

const isRunning = (run) => run.state === "running";

const factsOf = (run) => [
  ["Run", run.id],
  ["Started", `${clock(run.created_at)}, by ${run.agent}`],
  ["Tasks", describeCounts(run.counts)],
  ["Input", json(run.input)],
];

function listed(tasks, describe) {
  const line = (it) => h("span.problem", h("strong", name(it.name)), ": ", describe(it));
  const lines = tasks.slice(0, MOST_LISTED).map(line);
  return tasks.length > 0 && [lines, tasks.length > MOST_LISTED && `And ${number(tasks.length - MOST_LISTED)} more.`];
}

function retry(run, shape) {
  const failed = shape.list.filter((it) => it.state === "failed");
  const { decided = [], others = [] } = Object.groupBy(failed, (it) => (wasFailedByHand(it) ? "decided" : "others"));
  const overriding =
    `This also reopens ${count(decided.length, "task")} that a person rejected or marked failed. Each decision stays ` +
    "in its task's history. To leave them as they are, go back and retry the other tasks one by one.";
  const wasCutOff = run.counts.cancelled && run.error === "The run passed its deadline.";
  const cutOff = wasCutOff ? ` and ${number(run.counts.cancelled)} that the deadline cut off` : "";
  return action("Retry failed tasks", {
    right: ["retryRun", run.id],
    style: "primary",
    question: {
      title: decided.length ? naming`Reopen what was rejected in ${run.id}?` : naming`Retry ${run.id}?`,
      text: decided.length ? overriding : "They start again, and the tasks that were skipped for them follow.",
      facts: [
        ...factsOf(run),
        ["Decided by a person", listed(decided, (it) => showRejection(rejectionOf(it)))],
        ["Failed", listed(others, (it) => gist(it.error))],
      ],
    },
    run: () => post(run, "retry", { if_failed: run.counts.failed }),
    done: ({ state, version }) =>
      version === run.version || state === "failed"
        ? { tone: "warn", text: `${run.id} is ${state}, and nothing in it has started again.` }
        : `Retried ${count(run.counts.failed, "failed task")}${cutOff} in ${run.id}.`,
  });
}

const childrenFact = ({ runs, cursor }) => [
  `${cursor ? "Among the latest child runs" : "Child runs"} still running`,
  some(runs.filter(isRunning), (it) => name(it.id)),
];

function cancel(run, shape, children) {
  const undoable = shape.list.filter((it) => it.state === "done" && it.undo);
  return action("Cancel run", {
    right: ["cancelRun", run.id],
    style: "danger",
    question: {
      title: naming`Cancel ${run.id}?`,
      text: "Tasks that have not ended are cancelled, and so are child runs that are not detached. This is final.",
      facts: [...factsOf(run), childrenFact(children), ["Done, and will be undone", some(undoable, (it) => name(it.name))]],
    },
    run: () => post(run, "cancel"),
    done: ({ state }) =>
      state === "cancelled"
        ? `${run.id} is cancelled.`
        : { tone: "warn", text: `${run.id} was not cancelled: it had ended already, as ${state}.` },
  });
}

export function runActions({ run, shape, children, task }) {
  const canRetry = !run.undo && (run.state === "failed" || (isRunning(run) && run.counts.failed > 0));
  return [
    canRetry && retry(run, shape),
    !isUndo(run) && forkAction(run, shape, task),
    isRunning(run) && cancel(run, shape, children),
  ];
}
