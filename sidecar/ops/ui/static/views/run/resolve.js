// What a person can do to one task. Each request names the version that was shown.
import { path, queryString, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clock } from "../../lib/format.js";
import { action } from "../../parts/actions.js";
import { jsonBlock, muted, naming, prose } from "../../parts/basics.js";

const post = ({ run, name, version }, verb, body) =>
  send("POST", path`runs/${run}/tasks/${name}/${verb}` + queryString({ if_version: version }), body);

/** A manual task that was failed by no agent could not start, and was not rejected. */
export const wasFailedByHand = ({ state, manual, agent, rejections, ended_at }) =>
  state === "failed" && (manual ? Boolean(agent) : rejections?.at(-1).at === ended_at);

/** For a task or a rejection. */
export const decider = ({ agent, resolved_by }) => (resolved_by ? `${resolved_by} through ${agent}` : agent);

export const rejectionOf = (task) => ({ ...task, at: task.ended_at });
export const showRejection = (it) => [prose(it.error), " ", muted(`(${decider(it)}, ${clock(it.at)})`)];

const askName = () => h("label", "Your name, for the record (optional)", h("input", { name: "by", autocomplete: "name" }));

function standing(task) {
  if (task.waiting_for) return `suspended at the step ${task.waiting_for.step}. Its open steps and their child runs are cancelled.`;
  return task.state === "running" ? `running, held by ${task.agent}` : `queued for ${task.to}`;
}

const factsOf = (task, ...more) => [
  ["Run", task.run],
  ["Task", task.name],
  ...more,
  ["Data", task.data && jsonBlock(task.data)],
];

/** JSON text. What is JSON already is passed on as it was typed, so that it keeps every digit. */
export function asJson(typed) {
  try {
    JSON.parse(typed || "null");
    return typed || "null";
  } catch (error) {
    if (!/^[[{]/.test(typed)) return JSON.stringify(typed);
    throw new Error(`That begins like JSON, but is not: ${error.message}. To store it as text, put it in "quotes".`);
  }
}

/** Approve and reject a manual task, or end any other from outside. */
export function resolveActions(task) {
  const { run, name, manual, last_rejection: rejection } = task;
  const [yes, no] = manual ? ["Approve", "Reject"] : ["Mark done", "Mark failed"];
  const [didYes, didNo] = manual ? ["approved", "rejected"] : ["marked done", "marked failed"];
  const facts = factsOf(
    task,
    ["State", !manual && standing(task)],
    ["Rejected before", manual && rejection && showRejection(rejection)],
  );
  const right = ["resolveTask", run, name];
  return [
    action(yes, {
      right,
      style: manual && "primary",
      question: {
        title: naming`${yes}: ${name} in ${run}`,
        text: "The tasks that need it can then start.",
        facts,
        field: { label: "Result, as text or JSON (optional)", parse: asJson },
        form: askName,
      },
      run: (result, { by }) =>
        post(task, "resolve", `{"outcome":"done","result":${result}${by && `,"by":${JSON.stringify(by)}`}}`),
      done: `${name} in ${run} is ${didYes}.`,
    }),
    action(no, {
      right,
      style: "danger",
      question: {
        title: naming`${no}: ${name} in ${run}`,
        text: "What cannot start without it is skipped.",
        facts,
        field: "Reason (optional)",
        form: askName,
      },
      run: (reason, { by }) =>
        post(task, "resolve", {
          outcome: "failed",
          error: reason || `${manual ? "Rejected" : "Failed"} in the dashboard.`,
          by: by || undefined,
        }),
      done: `${name} in ${run} is ${didNo}.`,
    }),
  ].filter(Boolean);
}

export function retryAction(task) {
  const { run, name, manual } = task;
  const isDecided = wasFailedByHand(task);
  const decision = manual ? "Rejected" : "Marked failed";
  return action(manual && isDecided ? "Reopen" : "Retry task", {
    right: ["retryTask", run, name],
    style: "primary",
    question: {
      title: naming`${manual && isDecided ? "Reopen" : "Retry"} ${name} in ${run}?`,
      text: isDecided
        ? "This overrides a person's decision, which stays in the task's history."
        : "It starts again, with those of its steps that are done, and the tasks that were skipped for it follow.",
      facts: factsOf(task, isDecided ? [decision, showRejection(rejectionOf(task))] : ["Error", prose(task.error)]),
    },
    run: () => post(task, "retry"),
    done: ({ state, error }) =>
      state === "failed"
        ? { tone: "bad", text: `${name} in ${run} has failed again: ${error}` }
        : `${name} in ${run} ${manual ? "waits for approval" : "is queued"} again.`,
  });
}
