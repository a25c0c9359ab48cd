// Everything about one task, and what can be done to it.
import { h } from "../../lib/dom.js";
import { clock, elapsed, number } from "../../lib/format.js";
import { link, linkWith } from "../../lib/route.js";
import { now } from "../../lib/time.js";
import {
  agentLink,
  ago,
  badge,
  code,
  facts,
  joined,
  json,
  jsonBlock,
  name,
  subscriptionLink,
} from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";
import { taskHistory } from "./history.js";
import { resolveActions, retryAction } from "./resolve.js";

const MOST_NAMES = 20;

function some(items, show) {
  if (!items?.length) return null;
  return [
    joined(items.slice(0, MOST_NAMES).map(show)),
    items.length > MOST_NAMES && ` and ${number(items.length - MOST_NAMES)} more`,
  ];
}

// Each load of the page renews `url`, which lasts 15 minutes. Other URIs are agents' text, and never become links.
const artifact = ({ uri, url }) =>
  url?.startsWith("/v1/artifacts/") ? h("a", { href: `.${url}`, download: "" }, uri) : uri;

// Beside the graph it sticks to the window. On a narrow screen it is above, and may be out of sight.
function reveal(panel) {
  if (getComputedStyle(panel).position !== "sticky") panel.scrollIntoView({ block: "nearest" });
}

function lastFailure({ last_failure: { attempt, agent, error, at } }) {
  const heading = h("h3", `Attempt ${attempt} failed`);
  return h("div.failure", heading, h("p.sub", agent, " · ", clock(at)), code(error ?? "No error was given."));
}

export function taskPanel({ run, task, trail }) {
  const buttons = [
    ["ready", "running"].includes(task.state) && resolveActions({ ...task, last_rejection: task.rejections?.at(-1) }),
    task.state === "failed" && ["running", "failed"].includes(run.state) && retryAction(task),
  ]
    .flat()
    .filter(Boolean);
  const close = h("a.tool", { href: linkWith({ task: null }), "aria-label": "Close the task" }, icon("close"));
  const pairs = [
    [
      "Subscription",
      task.manual ? "none: a person resolves it" : [subscriptionLink(task.to), task.no_subscriber && " (missing)"],
    ],
    ["Agent", agentLink(task.agent)],
    ["Attempt", task.attempt || null],
    ["Next attempt", Date.parse(task.retry_at) > now() && ago(task.retry_at)],
    [
      task.attempt > 1 ? "Before this attempt" : "Waited",
      task.ready_at && elapsed(task.ready_at, task.started_at ?? task.ended_at),
    ],
    ["Worked", task.started_at && task.state !== "ready" && elapsed(task.started_at, task.ended_at)],
    ["Quorum", task.quorum],
    ["Needs", some(task.needs, (it) => h("a", { href: linkWith({ task: it }) }, name(it)))],
    ["Job", task.job && h("a", { href: link("jobs", { run: task.run }) }, `${task.job.provider} ${task.job.id}`)],
    ["Artifacts", some(task.artifacts, artifact)],
  ];
  return h(
    "section.card.task",
    { key: task.name, "aria-label": `Task ${task.name}`, onshow: reveal },
    h("div.card-head", h("h2", name(task.name)), h("div.actions", badge(task.state), close)),
    h(
      "div.padded",
      buttons.length > 0 && h("div.actions", buttons),
      facts(pairs),
      task.error && h("div.failure", h("h3", "Error"), code(task.error)),
      task.last_failure && lastFailure(task),
      task.data && h("div.data", task.manual ? [h("h3", "Data"), jsonBlock(task.data)] : json(task.data, "Data")),
      task.result && h("div.result", h("h3", "Result"), jsonBlock(task.result)),
      taskHistory(task, trail),
    ),
  );
}
