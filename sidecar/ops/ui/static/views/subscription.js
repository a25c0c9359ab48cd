// One subscription: its backlog, who holds what, and its settings.
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { now } from "../lib/time.js";
import { duration, elapsed, number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { agentLink, ago, card, facts, json, name, note, notice, runLink, tile } from "../parts/basics.js";
import { backlogPlot } from "../parts/charts.js";
import { PAGE_ITEMS, nothingHere, pager, table } from "../parts/lists.js";
import { suspendedTable } from "../parts/waits.js";
import { condition, pauseOrResume, trialTime } from "./subscriptions.js";

const SHOWN_SUSPENDED = 10;

const COLUMNS = [
  ["Event", ({ event }) => [name(event.type), [event.id, event.subject].map((it) => h("p.sub", name(it)))], "name"],
  ["Agent", (it) => agentLink(it.agent), "name"],
  ["Run", (it) => runLink(it.run), "name"],
  ["Progress", (it) => json(it.progress)],
  ["Attempt", (it) => it.attempt, "number"],
  ["Held for", (it) => elapsed(it.since), "number"],
  // A time that has passed since the load says nothing: the claim may have been extended meanwhile.
  ["Expires", (it) => (Date.parse(it.expires_at) > now() ? ago(it.expires_at) : "now, unless extended"), "number"],
];

async function load({ name = "", page }) {
  const [subscription, { samples }, held] = await Promise.all([
    get(path`subscriptions/${name}`, { details: true }),
    get(path`signals/backlog/${name}`),
    get("deliveries", { subscription: name, cursor: cursorOf(page), limit: PAGE_ITEMS }, { progress: 3 }),
  ]);
  const waiting = subscription.suspended && (await get("suspended", { subscription: name, limit: SHOWN_SUSPENDED }));
  return { subscription, samples, suspended: waiting.suspended ?? [], ...held };
}

function fairness({ max_in_flight, max_backlog }) {
  const limits = [
    max_in_flight && `${number(max_in_flight)} in flight`,
    max_backlog && `a backlog of ${number(max_backlog)}`,
  ];
  const each = limits.filter(Boolean).join(" and ");
  return `tenants take turns${each && `, each with at most ${each}`}`;
}

function settings(it) {
  return facts([
    ["Description", it.description],
    ["Types", it.types.join(", ") || "tasks only"],
    ["Ack timeout", duration(it.ack_timeout)],
    ["Max attempts", it.max_attempts],
    ["Backoff", `${duration(it.backoff.initial)} to ${duration(it.backoff.max)}`],
    ["Max in flight", number(it.max_in_flight)],
    ["Max backlog", it.max_backlog && number(it.max_backlog)],
    ["Order", it.order],
    ["Fair", it.fair && fairness(it.fair)],
    ["Ageing", it.ageing && `one priority up for every ${duration(it.ageing)} of waiting`],
    ["Debounce", it.debounce ? duration(it.debounce) : null],
    ["Budget", it.budget && h("a", { href: link("budgets") }, it.budget)],
    ["Breaker", it.breaker && `after ${it.breaker.failures} failures, for ${duration(it.breaker.cooldown)}`],
    ["Callback", it.callback?.url],
    ["Status URL", it.status_url],
    ["Signed", it.signed ? "yes" : null],
  ]);
}

function render({ subscription: it, samples, suspended, deliveries, cursor }) {
  const held = deliveries.length
    ? table(deliveries, (row) => row.id, COLUMNS)
    : nothingHere(note("Nothing is claimed now."));
  const isFull = it.details.troubles.includes("full");
  const limit = `Its backlog has reached the limit of ${number(it.max_backlog)}.`;
  const allSuspended = link("suspended", { subscription: it.name });
  return [
    isFull && notice("bad", "Events of its types are refused, for every subscription that takes them.", limit),
    h(
      "div.tiles",
      tile("Backlog", number(it.backlog), null, isFull && "bad"),
      tile("Oldest", elapsed(it.details.oldest_at)),
      tile("In flight", number(it.in_flight)),
      tile("Parked on jobs", number(it.parked)),
      tile("Suspended", number(it.suspended), allSuspended),
      tile("Dead letters", number(it.dead), link("dead", { subscription: it.name }), it.dead > 0 && "bad"),
    ),
    card("Backlog", backlogPlot(samples, true)),
    card("Who holds what", [held, pager(cursor)]),
    suspended.length > 0 &&
      card("Suspended", suspendedTable(suspended), h("a", { href: allSuspended }, `All ${number(it.suspended)}`)),
    card("Settings", h("div.padded", settings(it))),
  ];
}

export default {
  title: ({ name }) => name ?? "Subscription",
  parent: { name: "subscriptions", label: "Subscriptions" },
  load,
  staleAt: ({ subscription }) => trialTime(subscription),
  actions: ({ subscription }) => [condition(subscription), pauseOrResume(subscription)],
  render,
};
