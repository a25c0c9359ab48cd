// What has happened to one task: its audit records, and the reasons for which people rejected it.
import { h } from "../../lib/dom.js";
import { clock, count } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import { muted, prose, toneOf } from "../../parts/basics.js";
import { decider } from "./resolve.js";

const MOST_RECORDS = 20;

function step({ key, time, action, tone, agent, reason }) {
  const what = h("span.pulse", { class: tone ?? toneOf(action.split(".").at(-1)) }, action);
  return h("li", { key }, what, muted(agent, " · ", clock(time)), prose(reason));
}

/** `trail` has the run's latest records, newest first, and whether those are all. */
export function taskHistory(task, trail) {
  const rejections = (task.rejections ?? []).map((it) => {
    const action = task.manual ? "rejected" : "marked failed";
    return { key: it.at, time: it.at, action, tone: "bad", agent: decider(it), reason: it.error };
  });
  // Steps and calls are in the timeline.
  const own = trail.records.filter((it) => it.task === task.name && !/^(event\.published$|step\.|call\.)/.test(it.action));
  const records = own.slice(0, MOST_RECORDS).reverse();
  const isRejection = (it) => it.action === "task.failed" && rejections.some(({ time }) => time === it.time);
  const others = records.filter((it) => !isRejection(it));
  const steps = [...others.map(({ seq, time, action, agent }) => ({ key: seq, time, action, agent })), ...rejections];
  steps.sort((one, other) => Date.parse(one.time) - Date.parse(other.time));

  const whole = h("a", { href: link("audit", { run: task.run }) }, "the run's audit trail");
  const omitted = task.rejections_omitted;
  const notes = [
    (own.length > MOST_RECORDS || !trail.isWhole) && h("p.sub", "Earlier records may be missing here. See ", whole, "."),
    omitted && h("p.sub", `The reasons for ${count(omitted, "earlier rejection")} are not kept.`),
  ].filter(Boolean);
  return steps.length + notes.length > 0 && h("div.history", h("h3", "History"), notes, h("ol", steps.map(step)));
}
