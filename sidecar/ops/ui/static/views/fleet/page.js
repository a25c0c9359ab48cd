// The fleet: what needs attention, who hands work to whom, and the three signals.
import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { number, sum } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import { agentLink, ago, badge, card, name, tile } from "../../parts/basics.js";
import { PAGE_ITEMS, choices, table } from "../../parts/lists.js";
import { durabilityCard } from "./durability.js";
import { handoffGraph, planHandoffs } from "./handoffs.js";
import { signalCards } from "./signals.js";

const WINDOWS = [
  ["5m", "5 min"],
  ["15m", "15 min"],
  ["60m", "1 h"],
];

async function load({ window }) {
  const [signals, agents, subscriptions, running, stalled, approvals, namespace, regions] = await Promise.all([
    get("signals", { window }),
    get("agents", { limit: 500 }),
    get("subscriptions", { limit: 500 }),
    get("runs", { state: "running" }),
    get("runs", { stalled: true }),
    get("approvals"),
    get("namespace"),
    // It only labels agents, and needs both backends, so the page does without it in an outage.
    get("regions").then(
      (it) => it.regions,
      () => [],
    ),
  ]);
  const handoffs = planHandoffs(signals, agents.agents, subscriptions.subscriptions, regions);
  return { signals, agents, subscriptions, running, stalled, approvals, namespace, handoffs };
}

function tiles({ subscriptions, running, stalled, approvals }) {
  const total = (field) => sum(subscriptions.subscriptions.map((it) => it[field]));
  // A list that has more pages gives only a lower bound.
  const counter = (label, value, page, href, tone) =>
    tile(label, number(value) + (page.cursor ? "+" : ""), href, value > 0 && tone);
  return h(
    "div.tiles",
    counter("Running runs", running.runs.length, running, link("runs", { show: "running" })),
    counter("Stalled runs", stalled.runs.length, stalled, link("runs", { show: "stalled" }), "warn"),
    counter("Approvals waiting", approvals.approvals.length, approvals, link("approvals"), "warn"),
    counter("Backlog", total("backlog"), subscriptions, link("subscriptions")),
    counter("In flight", total("in_flight"), subscriptions, link("subscriptions")),
    counter("Dead letters", total("dead"), subscriptions, link("dead"), "bad"),
  );
}

function sidecars({ agents }) {
  const instances = agents.flatMap((it) => it.instances);
  const list = table(instances, (it) => it.id, [
    ["Agent", (it) => agentLink(it.agent), "name"],
    ["State", (it) => badge(it.draining ? "draining" : "live")],
    ["Host", (it) => name(it.host)],
    ["Instance", (it) => h("code", it.id)],
    ["Version", (it) => it.version],
    ["Started", (it) => ago(it.started_at)],
  ]);
  const folded = h("details.more", h("summary", `Show all ${number(instances.length)}`), list);
  return card("Live sidecars", instances.length > PAGE_ITEMS ? folded : list);
}

export default {
  title: () => "Fleet",
  load,
  actions: () => choices("Window of the graph and the signals", "window", WINDOWS, "15m"),
  render: (data) => [
    tiles(data),
    handoffGraph(data.handoffs),
    signalCards(data.signals),
    durabilityCard(data.namespace),
    sidecars(data.agents),
  ],
};
