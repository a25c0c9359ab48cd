// What a person can do to one task. Each request names the version that was shown.
import { path, queryString, send } from "../../lib/api.js";
import { clock } from "../../lib/format.js";
import { action } from "../../parts/actions.js";
import { jsonBlock, muted, naming, prose } from "../../parts/basics.js";

const post = ({ run, name, version }, verb, body) =>
  send("POST", path`runs/${run}/tasks/${name}/${verb}` + queryString({ if_version: version }), body);

/** A manual task that was failed by no agent could not start, and was not rejected. */
export const wasFailedByHand = ({ state, manual, agent, rejections, ended_at }) =>
  state === "failed" && (manual ? Boolean(agent) : rejections?.at(-1).at === ended_at);

export const rejectionOf = (task) => ({ agent: task.agent, error: task.error, at: task.ended_at });
export const showRejection = ({ agent, error, at }) => [prose(error), " ", muted(`(${agent}, ${clock(at)})`)];

const factsOf = (task, ...more) => [
  ["Run", task.run],
  ["Task", task.name],
  ...more,
  ["Data", task.data && jsonBlock(task.data)],
];

/** JSON text. What is JSON already is passed on as it was typed, so that it keeps every digit. */
function asResult(typed) {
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
    ["State", !manual && (task.state === "running" ? `running, held by ${task.agent}` : `queued for ${task.to}`)],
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
        field: { label: "Result, as text or JSON (optional)", parse: asResult },
      },
      run: (result) => post(task, "resolve", `{"outcome":"done","result":${result}}`),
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
      },
      run: (reason) =>
        post(task, "resolve", {
          outcome: "failed",
          error: reason || `${manual ? "Rejected" : "Failed"} in the dashboard.`,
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
        : "It starts again, and the tasks that were skipped for it follow.",
      facts: factsOf(task, isDecided ? [decision, showRejection(rejectionOf(task))] : ["Error", prose(task.error)]),
    },
    run: () => post(task, "retry"),
    done: ({ state, error }) =>
      state === "failed"
        ? { tone: "bad", text: `${name} in ${run} has failed again: ${error}` }
        : `${name} in ${run} ${manual ? "waits for approval" : "is queued"} again.`,
  });
}
