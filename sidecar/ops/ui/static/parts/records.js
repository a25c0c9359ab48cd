// Audit records as a table.
import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentLink, muted, name, runLink, taskLink, toneOf } from "./basics.js";
import { table } from "./lists.js";

const ELSEWHERE = new Set(["seq", "time", "action", "agent", "run", "task", "event", "trace_id", "traceparent"]);

function details(record) {
  const text = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
  const rest = Object.entries(record).filter(([field, value]) => !ELSEWHERE.has(field) && value != null);
  return rest.sort().map(([field, value]) => [h("span.pair", muted(field), " ", name(text(value), 60)), " "]);
}

export function recordTable(records, withRun) {
  const event = (it) => it.event && h("a.id", { href: link("audit", { event: it.event }), title: it.event }, it.event);
  const columns = [
    ["No.", (it) => muted(it.seq), "number"],
    ["Time", (it) => h("time", { datetime: it.time, title: it.time }, clock(it.time))],
    ["Action", (it) => h("span.pulse", { class: toneOf(it.action.split(".").at(-1)) }, it.action)],
    ["Agent", (it) => agentLink(it.agent), "name"],
    withRun && ["Run", (it) => runLink(it.run), "name"],
    ["Task", (it) => (it.run ? taskLink(it.run, it.task) : it.task), "name"],
    withRun && ["Event", event],
    ["Details", details, "details"],
  ];
  return table(records, (it) => it.seq, columns.filter(Boolean), "still");
}
