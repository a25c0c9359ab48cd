// Runs, newest first.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { elapsed, number, sum, words } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { agentLink, ago, badge, empty, muted, runLink } from "../parts/basics.js";
import { progress } from "../parts/charts.js";
import { PAGE_ITEMS, choices, nothingHere, pager, search, table } from "../parts/lists.js";
import { reasonOf } from "./run/failures.js";

const FILTERS = ["All", "Running", "Stalled", "Done", "Failed", "Cancelled"].map((label, index) => [
  index ? label.toLowerCase() : "",
  label,
]);

const COLUMNS = [
  ["Run", (it) => h("strong", runLink(it.id)), "name"],
  ["State", (it) => badge(it.stalled ? "stalled" : it.state)],
  ["Tasks", (it) => h("div.beside", progress(it.counts), muted(doneOf(it.counts)))],
  ["Reason", (it) => (it.stalled ? `${it.stalled.task}: ${words(it.stalled.reason)}` : (reasonOf(it) ?? ""))],
  ["Submitted by", (it) => agentLink(it.agent), "name"],
  ["Started", (it) => ago(it.created_at)],
  ["Duration", (it) => elapsed(it.created_at, it.ended_at), "number"],
];

const doneOf = (counts) => `${number(counts.done ?? 0)} of ${number(sum(Object.values(counts)))}`;

function nothing() {
  const example = { tasks: { draft: { to: "writer" }, approve: { manual: true, needs: ["draft"] } } };
  return empty("runs", "No runs yet", "A run is a graph of tasks. Submit one:", ["POST", "runs", example]);
}

export default {
  title: () => "Runs",
  about: "Task graphs, newest first.",
  load: ({ show, contains, page }) =>
    get("runs", {
      ...(show === "stalled" ? { stalled: true } : { state: show }),
      contains,
      cursor: cursorOf(page),
      limit: PAGE_ITEMS,
    }),
  render: ({ runs, cursor }) =>
    h(
      "div.card",
      h(
        "div.card-head",
        choices("State", "show", FILTERS),
        search({ contains: "Part of a run id" }, "Find"),
      ),
      runs.length ? table(runs, (it) => it.id, COLUMNS) : nothingHere(nothing),
      pager(cursor),
    ),
};
