// Everything about one task, and what can be done to it.
import { path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clock, elapsed, number } from "../../lib/format.js";
import { link, linkWith } from "../../lib/route.js";
import { action, resolveActions } from "../../parts/actions.js";
import {
  agentLink,
  badge,
  code,
  facts,
  joined,
  json,
  jsonBlock,
  muted,
  subscriptionLink,
  toneOf,
} from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";

const MOST_NAMES = 20;

function some(items, show) {
  if (!items?.length) return null;
  return [
    joined(items.slice(0, MOST_NAMES).map(show)),
    items.length > MOST_NAMES && ` and ${number(items.length - MOST_NAMES)} more`,
  ];
}

// Other URIs are agents' text, and never become links.
const artifact = ({ uri, url }) =>
  url?.startsWith("/v1/artifacts/") ? h("a", { href: `.${url}`, download: "" }, uri) : uri;

function step({ seq, time, action: name, agent }) {
  const what = h("span.pulse", { class: toneOf(name.split(".").at(-1)) }, name);
  return h("li", { key: seq }, what, muted(agent, " · ", clock(time)));
}

// Beside the graph it sticks to the window. On a narrow screen it is above, and may be out of sight.
function reveal(panel) {
  if (getComputedStyle(panel).position !== "sticky") panel.scrollIntoView({ block: "nearest" });
}

export function taskPanel(task, records) {
  const history = records
    .filter((it) => it.task === task.name && it.action !== "event.published")
    .slice(0, MOST_NAMES)
    .reverse();
  const retry = () => send("POST", path`dead/${task.dead_letter}/retry`);
  const buttons = [
    ["ready", "running"].includes(task.state) && resolveActions(task.run, task.name, task.manual),
    task.dead_letter && action("Retry task", { run: retry, done: `${task.name} is queued again.`, style: "primary" }),
  ].filter(Boolean);
  const close = h("a.tool", { href: linkWith({ task: null }), "aria-label": "Close the task" }, icon("close"));
  const pairs = [
    [
      "Subscription",
      task.manual ? "none: a person resolves it" : [subscriptionLink(task.to), task.no_subscriber && " (missing)"],
    ],
    ["Agent", agentLink(task.agent)],
    ["Attempt", task.attempt || null],
    [
      task.attempt > 1 ? "Before this attempt" : "Waited",
      task.ready_at && elapsed(task.ready_at, task.started_at ?? task.ended_at),
    ],
    ["Worked", task.started_at && task.state !== "ready" && elapsed(task.started_at, task.ended_at)],
    ["Quorum", task.quorum],
    ["Needs", some(task.needs, (name) => h("a", { href: linkWith({ task: name }) }, name))],
    ["Job", task.job && h("a", { href: link("jobs", { run: task.run }) }, `${task.job.provider} ${task.job.id}`)],
    ["Artifacts", some(task.artifacts, artifact)],
  ];
  return h(
    "section.card.task",
    { key: task.name, "aria-label": `Task ${task.name}`, onshow: reveal },
    h("div.card-head", h("h2", task.name), h("div.actions", badge(task.state), close)),
    h(
      "div.padded",
      buttons.length > 0 && h("div.actions", buttons),
      facts(pairs),
      task.error && h("div.failure", h("h3", "Error"), code(task.error)),
      task.data && h("div.data", task.manual ? [h("h3", "Data"), jsonBlock(task.data)] : json(task.data, "Data")),
      task.result && h("div.result", h("h3", "Result"), jsonBlock(task.result)),
      history.length > 0 && h("div.history", h("h3", "History"), h("ol", history.map(step))),
    ),
  );
}
