// Subscriptions, those in trouble first, each with a plot of its backlog.
import { absent, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, elapsed, number, relative, words } from "../lib/format.js";
import { reworded } from "../lib/problems.js";
import { cursorOf, link } from "../lib/route.js";
import { now } from "../lib/time.js";
import { action } from "../parts/actions.js";
import { badge, empty, muted, name, naming, note, subscriptionLink } from "../parts/basics.js";
import { backlogPlot } from "../parts/charts.js";
import { choices, nothingHere, pager, search, table } from "../parts/lists.js";

// Each row's plot is a request of its own, and gains a sample only every few seconds.
const [ROWS, PLOT_MS] = [20, 5000];
const SORTS = [
  ["", "Trouble first"],
  ["name", "Name"],
  ["backlog", "Backlog"],
  ["oldest", "Oldest"],
  ["in_flight", "In flight"],
  ["dead", "Dead"],
];

function breakerBadge({ breaker_state, details }) {
  if (breaker_state === "half_open") return badge("breaker half open", "warn");
  return badge(`breaker open, trial ${relative(details.trial_at)}`, "bad");
}

const TROUBLES = {
  full: () => badge("refuses publishers", "bad"),
  breaker: breakerBadge,
  unattended: () => badge("no agent is taking", "bad"),
  dead: () => badge("has dead letters", "warn"),
  paused: () => badge("paused"),
  held: (it) => badge(`held by ${words(it.held_by)}`, "warn"),
};

export function condition(it) {
  const badges = it.details.troubles.map((trouble) => TROUBLES[trouble]?.(it) ?? badge(trouble, "warn"));
  return h("span.badges", badges.length ? badges : badge(it.backfilling ? "back-filling" : "active"));
}

/** When its open breaker becomes half open. */
export const trialTime = ({ details }) => (details.trial_at ? Date.parse(details.trial_at) : Infinity);

const typesOf = (it) => it.types.join(", ") || "tasks only";

export function pauseOrResume(it) {
  const [label, verb] = it.paused ? ["Resume", "resume"] : ["Pause", "pause"];
  const limit = it.max_backlog ? ` At a backlog of ${number(it.max_backlog)}, publishers are refused.` : "";
  const changed = "Someone has paused, resumed or changed it since you looked, so nothing was done. Look again.";
  return action(label, {
    // One key for both, so that the button keeps the focus.
    key: "steer",
    right: [`${verb}Subscription`, it.name],
    question: {
      title: naming`${label} ${it.name}?`,
      text: it.paused
        ? "Its backlog is dispatched again."
        : `Nothing more is dispatched. Events are still queued, and what is in flight may finish.${limit}`,
      facts: [
        ["Subscription", it.name],
        ["Types", typesOf(it)],
        ["State", condition(it)],
        ["Backlog", number(it.backlog)],
        ["In flight", number(it.in_flight)],
      ],
    },
    run: () =>
      send("POST", path`subscriptions/${it.name}/${verb}?version=${it.details.version}`).catch(
        reworded("subscription_changed", changed),
      ),
    done: ({ paused, backlog }) => `${paused ? "Paused" : "Resumed"} ${it.name}, with a backlog of ${number(backlog)}.`,
  });
}

const COLUMNS = [
  ["Subscription", (it) => [h("strong", subscriptionLink(it.name)), h("p.sub", name(typesOf(it), 80))], "name"],
  ["State", condition],
  ["Backlog lately", (it) => it.samples && backlogPlot(it.samples)],
  ["Backlog", (it) => [number(it.backlog), it.max_backlog && muted(` of ${number(it.max_backlog)}`)], "number"],
  ["Oldest", (it) => elapsed(it.details.oldest_at), "number"],
  ["In flight", (it) => number(it.in_flight), "number"],
  [
    "Suspended",
    (it) => (it.suspended ? h("a", { href: link("suspended", { subscription: it.name }) }, number(it.suspended)) : 0),
    "number",
  ],
  [
    "Dead",
    (it) => (it.dead ? h("a.error", { href: link("dead", { subscription: it.name }) }, number(it.dead)) : 0),
    "number",
  ],
  ["Actions", (it) => pauseOrResume(it) ?? "", "buttons"],
];

async function load({ search, sort, page }, earlier) {
  const query = { search, sort: sort || "trouble", details: true, cursor: cursorOf(page), limit: ROWS };
  const found = await get("subscriptions", query);
  async function withSamples(it) {
    let plot = earlier?.subscriptions.find((row) => row.name === it.name)?.plot;
    if (!(plot?.at > now() - PLOT_MS)) {
      plot = { at: now(), reply: await get(path`signals/backlog/${it.name}`).catch(absent) };
    }
    return { ...it, ...plot.reply, plot };
  }
  return { ...found, subscriptions: await Promise.all(found.subscriptions.map(withSamples)) };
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
  staleAt: ({ subscriptions }) => Math.min(...subscriptions.map(trialTime)),
  render: ({ subscriptions, cursor, total, troubled }) =>
    h(
      "div.card",
      h("div.card-head", search({ search: "Name or type" }, "Search"), choices("Order", "sort", SORTS)),
      total > 0 && note(`${count(total, "subscription")}, ${number(troubled)} in trouble`),
      subscriptions.length ? table(subscriptions, (it) => it.name, COLUMNS) : nothingHere(nothing),
      pager(cursor),
    ),
};
