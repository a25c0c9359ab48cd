// Runs, newest first.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, elapsed, number, sum, words } from "../lib/format.js";
import { cursorOf, here, linkWith } from "../lib/route.js";
import { agentLink, ago, badge, empty, muted, name, runLink, tenantLink } from "../parts/basics.js";
import { progress } from "../parts/charts.js";
import { icon } from "../parts/icons.js";
import { PAGE_ITEMS, choices, nothingHere, pager, search, table } from "../parts/lists.js";
import { reasonOf } from "./run/failures.js";
import { labelLinks, labelsOf, originOf } from "./run/family.js";

const FILTERS = ["All", "Running", "Stalled", "Capped", "Done", "Failed", "Cancelled"].map((label, index) => [
  index ? label.toLowerCase() : "",
  label,
]);

const MOST_LABELS = 3;
const LABEL_FIELD = { label: "Label", placeholder: "label:value", pattern: "[^:]+:.*", title: "A label is name:value." };

/** `toLabel` gives the address that a label leads to. Beneath its `parent`, a run shows only the labels that it adds. */
function identity(run, { toLabel, parent }) {
  const inherited = parent ? labelsOf(parent) : [];
  const own = labelsOf(run).filter((it) => !inherited.includes(it));
  const [origin, labels] = [originOf(run), labelLinks(own, toLabel, MOST_LABELS)];
  const tenant = run.tenant && !parent && h("p.sub", "for ", tenantLink(run.tenant));
  return [h("strong", runLink(run.id)), tenant, origin && h("p.sub", origin), labels && h("p.labels", labels)];
}

const COLUMNS = [
  ["State", (it) => badge(it.capped && !it.ended_at ? "capped" : it.stalled ? "stalled" : it.state)],
  ["Tasks", (it) => h("div.beside", progress(it.counts), muted(doneOf(it.counts)))],
  ["Reason", (it) => (it.stalled ? `${it.stalled.task}: ${words(it.stalled.reason)}` : (reasonOf(it) ?? ""))],
  ["Submitted by", (it) => agentLink(it.agent), "name"],
  ["Started", (it) => ago(it.created_at)],
  ["Duration", (it) => elapsed(it.created_at, it.ended_at), "number"],
];

const doneOf = (counts) => `${number(counts.done ?? 0)} of ${number(sum(Object.values(counts)))}`;

function costOf({ usage, max_cost }) {
  if (max_cost === null) return usage.usd > 0 ? dollars(usage.usd) : null;
  return [dollars(usage.usd), h("p.sub", `of ${dollars(max_cost)}`)];
}

export function runTable(runs, options) {
  const columns = [
    ["Run", (it) => identity(it, options), "name wide"],
    ...COLUMNS,
    runs.some(costOf) && ["Cost", costOf, "number"],
  ];
  return table(runs, (it) => it.id, columns.filter(Boolean));
}

/** This list, narrowed by one more label. */
const withLabel = (text, changes = {}) =>
  linkWith({ ...changes, label: [...new Set([...(here().params.label ?? []), text])], page: null });

function find({ contains, another }, form) {
  form.elements.another.value = "";
  return withLabel(another, { contains });
}

function narrowedBy({ label = [], parent, tenant }) {
  const chip = (text, changes) =>
    h(
      "a.chip",
      { key: text, href: linkWith({ ...changes, page: null }), "aria-label": `Remove the filter ${text}` },
      h("span", name(text)),
      icon("close"),
    );
  const chips = label.map((text) => chip(text, { label: label.filter((it) => it !== text) }));
  if (parent) chips.push(chip(`children of ${parent}`, { parent: null }));
  if (tenant) chips.push(chip(`tenant ${tenant}`, { tenant: null }));
  return chips.length > 0 && h("div.filters", h("span.badges", chips));
}

function nothing() {
  const example = { tasks: { draft: { to: "writer" }, approve: { manual: true, needs: ["draft"] } } };
  return empty("runs", "No runs yet", "A run is a graph of tasks. Submit one:", ["POST", "runs", example]);
}

export default {
  title: () => "Runs",
  about: "Task graphs, newest first.",
  load: ({ show, contains, label, parent, tenant, page }) =>
    get("runs", {
      ...(["stalled", "capped"].includes(show) ? { [show]: true } : { state: show }),
      contains,
      label,
      parent,
      tenant,
      cursor: cursorOf(page),
      limit: PAGE_ITEMS,
    }),
  render: ({ runs, cursor }, params) =>
    h(
      "div.card",
      h(
        "div.card-head",
        choices("State", "show", FILTERS),
        search({ contains: "Part of a run id", another: LABEL_FIELD }, "Find", find),
      ),
      narrowedBy(params),
      runs.length ? runTable(runs, { toLabel: withLabel }) : nothingHere(nothing),
      pager(cursor),
    ),
};
