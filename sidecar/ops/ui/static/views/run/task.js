// Everything about one task, and what can be done to it.
import { h } from "../../lib/dom.js";
import { clock, duration, elapsed } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import { now } from "../../lib/time.js";
import {
  agentLink,
  ago,
  badge,
  code,
  facts,
  json,
  jsonBlock,
  name,
  some,
  subscriptionLink,
  tenantLink,
} from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";
import { awaited, endOfWait } from "../../parts/waits.js";
import { costFacts } from "./cost.js";
import { taskHistory } from "./history.js";
import { taskOutput } from "./output.js";
import { resolveActions, retryAction } from "./resolve.js";
import { lookOf } from "./shape.js";
import { linkToTask, missList } from "./steps.js";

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

function suspension({ waiting_for: it }) {
  const since = h("p.sub", "since ", clock(it.since), " · ", endOfWait(it));
  return h("div.awaited.paused", h("h3", "Suspended at ", name(it.step)), h("p", "Waits for ", awaited(it)), since);
}

const WHEN = { ended: "once its needs have ended, in whatever way", finally: "finally, also after a failure" };

export function taskPanel({ run, task, trail, history }) {
  const isSuspended = lookOf(task) === "suspended";
  const hasResumed = history?.entries[0]?.started_at < task.started_at;
  const buttons = [
    ["ready", "running"].includes(task.state) && resolveActions({ ...task, last_rejection: task.rejections?.at(-1) }),
    task.state === "failed" && ["running", "failed"].includes(run.state) && !run.undo && retryAction(task),
  ]
    .flat()
    .filter(Boolean);
  const close = h("a.tool", { href: linkToTask(null), "aria-label": "Close the task" }, icon("close"));
  // Another region's subscriptions and agents have no page here.
  const here = (toLink, it) => (task.region ? it && name(it) : toLink(it));
  const pairs = [
    [
      "Subscription",
      task.manual ? "none: a person resolves it" : [here(subscriptionLink, task.to), task.no_subscriber && " (missing)"],
    ],
    ["Region", task.region],
    ["Its run there", task.remote_run && name(task.remote_run)],
    ["Agent", here(agentLink, task.agent)],
    ["Tenant", tenantLink(run.tenant)],
    ["Resolved by", task.resolved_by],
    ["Attempt", task.attempt > 0 && [task.attempt, task.max_attempts && ` of ${task.max_attempts}`]],
    ["Delay", task.delay && [duration(task.delay), task.delayed_until && [", ready ", ago(task.delayed_until)]]],
    ["Timeout", task.timeout && duration(task.timeout)],
    ["Next attempt", Date.parse(task.retry_at) > now() && ago(task.retry_at)],
    [
      hasResumed ? "Before this dispatch" : task.attempt > 1 ? "Before this attempt" : "Waited",
      task.ready_at && elapsed(task.ready_at, task.started_at ?? task.ended_at),
    ],
    ["Worked", task.started_at && task.state !== "ready" && !isSuspended && elapsed(task.started_at, task.ended_at)],
    ...costFacts(task.usage),
    ["Quorum", task.quorum && [task.quorum, task.cancel_rest && ", then the rest are cancelled"]],
    ["Starts", WHEN[task.when]],
    ["Undo goes to", here(subscriptionLink, task.undo?.to)],
    ["Needs", some(task.needs, (it) => h("a", { href: linkToTask(it) }, name(it)))],
    ["Job", task.job && h("a", { href: link("jobs", { run: task.run }) }, `${task.job.provider} ${task.job.id}`)],
    ["Artifacts", some(task.artifacts, artifact)],
  ];
  return h(
    "section.card.task",
    { key: task.name, "aria-label": `Task ${task.name}`, onshow: reveal },
    h("div.card-head", h("h2", name(task.name)), h("div.actions", badge(lookOf(task)), close)),
    h(
      "div.padded",
      buttons.length > 0 && h("div.actions", buttons),
      isSuspended && suspension(task),
      facts(pairs),
      task.error && h("div.failure", h("h3", "Error"), code(task.error)),
      task.last_failure && lastFailure(task),
      task.data && h("div.data", task.manual ? [h("h3", "Data"), jsonBlock(task.data)] : json(task.data, "Data")),
      taskOutput(run, task),
      task.result && h("div.result", h("h3", "Result"), jsonBlock(task.result)),
      history && missList(history.entries),
      taskHistory(task, trail),
    ),
  );
}
