// Subscriptions, each with a plot of its backlog.
import { absent, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number, words } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { action } from "../parts/actions.js";
import { badge, empty, subscriptionLink } from "../parts/basics.js";
import { backlogPlot } from "../parts/charts.js";
import { pager, table } from "../parts/lists.js";

// Each row's plot is a request of its own.
const ROWS = 20;

export function condition({ paused, held_by, breaker_state }) {
  if (paused) return badge("paused");
  if (breaker_state && breaker_state !== "closed") return badge(`breaker ${breaker_state}`, "bad");
  return held_by ? badge(`held by ${words(held_by)}`, "warn") : badge("active");
}

export function pauseOrResume({ name, paused }) {
  const run = () => send("POST", path`subscriptions/${name}/${paused ? "resume" : "pause"}`);
  return action(paused ? "Resume" : "Pause", { run, done: `${name} is ${paused ? "active" : "paused"}.` });
}

const COLUMNS = [
  [
    "Subscription",
    (it) => [h("strong", subscriptionLink(it.name)), h("p.sub", it.types.join(", ") || "tasks only")],
    "name",
  ],
  ["State", condition],
  ["Backlog lately", (it) => it.samples && backlogPlot(it.samples)],
  ["Backlog", (it) => number(it.backlog), "number"],
  ["Oldest", (it) => (it.backlog ? duration(it.oldest_age) : null), "number"],
  ["In flight", (it) => number(it.in_flight), "number"],
  [
    "Dead",
    (it) => (it.dead ? h("a.error", { href: link("dead", { subscription: it.name }) }, number(it.dead)) : 0),
    "number",
  ],
  ["Actions", pauseOrResume, "buttons"],
];

async function load({ page }) {
  const { subscriptions, cursor } = await get("subscriptions", { cursor: cursorOf(page), limit: ROWS });
  const withSamples = async (it) => ({ ...it, ...(await get(path`signals/backlog/${it.name}`).catch(absent)) });
  return { subscriptions: await Promise.all(subscriptions.map(withSamples)), cursor };
}

const nothing = () =>
  empty("subscriptions", "No subscriptions yet", "An agent creates one to get work:", [
    "PATCH",
    "subscriptions/writer",
    { types: ["research.done"] },
  ]);

export default {
  title: () => "Subscriptions",
  about: "Durable queues, and how their agents keep up.",
  load,
  render: ({ subscriptions, cursor }) =>
    h("div.card", subscriptions.length ? table(subscriptions, (it) => it.name, COLUMNS) : nothing(), pager(cursor)),
};
