// Why a run has failed: in a line for the list of runs, and in full for its own page.
import { h } from "../../lib/dom.js";
import { count, gist, LINE_CHARACTERS, number } from "../../lib/format.js";
import { linkWith } from "../../lib/route.js";
import { notice, prose, taskLink } from "../../parts/basics.js";
import { decider, wasFailedByHand } from "./resolve.js";

const [MOST_ERRORS, MOST_NAMES, UNFOLDED_LINES] = [10, 5, 4];

/** The failure that a run's error repeats, if it does. */
function blamedIn(error) {
  const [, task, cause] = error?.match(/^The task ("(?:[^"\\]|\\.)*") failed: (.*)$/s) ?? [];
  return task && { task: JSON.parse(task), error: cause };
}

export function reasonOf({ id, state, error, failure: anyFailure, counts }) {
  const blamed = blamedIn(error);
  if ((error && !blamed) || state === "done" || state === "cancelled" || !counts.failed) return error;
  const failure = blamed ?? anyFailure;
  if (!failure) return `${count(counts.failed, "task")} failed`;
  const others = counts.failed > 1 && ` (and ${number(counts.failed - 1)} more)`;
  return [taskLink(id, failure.task), ": ", gist(failure.error), others];
}

// A long traceback is folded, or it would push the other failures out of sight.
function showError(error) {
  const isLong = error?.split("\n").length > UNFOLDED_LINES || error?.length > UNFOLDED_LINES * LINE_CHARACTERS;
  return isLong ? h("details", h("summary", gist(error)), prose(error)) : prose(error);
}

/** Tasks that failed alike are named together, so that a thousand of them do not hide the one that differs. */
export function failureNotice(run, shape) {
  const failed = shape.list.filter((it) => it.state === "failed");
  if (run.state !== "failed" && !(run.state === "running" && failed.length > 0)) return null;
  const verb = (it) => (wasFailedByHand(it) ? ` ${it.manual ? "rejected" : "marked failed"} by ${decider(it)}` : "");
  const groups = [...Map.groupBy(failed, (it) => `${verb(it)}\n${it.error}`).values()];
  const line = (tasks) =>
    h(
      "span.problem",
      tasks.slice(0, MOST_NAMES).map((it, index) => [index > 0 && ", ", taskLink(run.id, it.name)]),
      tasks.length > MOST_NAMES && ` and ${number(tasks.length - MOST_NAMES)} more`,
      `${verb(tasks[0])}: `,
      showError(tasks[0].error),
    );
  const isCut = groups.length > MOST_ERRORS || groups.some((it) => it.length > MOST_NAMES);
  const all = isCut && h("a.button", { href: linkWith({ state: "failed", from: null }) }, "List them in the timeline");
  const tally = failed.length ? `${count(failed.length, "task")} failed.` : "";
  const text = [
    run.error && !blamedIn(run.error) && h("span.problem", run.error),
    groups.slice(0, MOST_ERRORS).map(line),
    groups.length > MOST_ERRORS && `And ${count(groups.length - MOST_ERRORS, "other error")}.`,
  ];
  return run.state === "failed"
    ? notice("bad", `The run has failed. ${tally}`, text, all)
    : notice("warn", `${tally} The rest of the run goes on.`, text, all);
}
