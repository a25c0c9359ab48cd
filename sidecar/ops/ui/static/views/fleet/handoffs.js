// Who hands work to whom: agents fill subscriptions, and take from them.
import { graph } from "../../graph/drawing.js";
import { layOut } from "../../graph/layout.js";
import { h } from "../../lib/dom.js";
import { count, number } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import { card, empty, joined, muted, note, subscriptionLink } from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";

const SIZE = { width: 134, height: 48, gap: 40 };
const [MOST_EDGES, MOST_QUIET] = [80, 20];

export function planHandoffs(signals, agents, subscriptions, regions) {
  const nodes = new Map();
  function nodeFor(kind, name, known) {
    const id = `${kind}:${name}`;
    const region = regions.find((it) => name?.endsWith(`@${it.name}`))?.name;
    if (!nodes.has(id)) nodes.set(id, { id, kind, name, region, facts: known.find((it) => it.name === name) });
    return id;
  }
  const all = [...signals.inter_arrival, ...signals.consumers];
  const busiest = new Set(all.toSorted((a, b) => b.count - a.count).slice(0, MOST_EDGES));
  const most = Math.max(...[...busiest].map((it) => it.count));
  // In the API's order, and not by traffic, so that nodes keep their places.
  const edges = all
    .filter((it) => busiest.has(it))
    .map((it) => {
      const agent = nodeFor("agent", it.producer ?? it.agent, agents);
      const queue = nodeFor("queue", it.subscription, subscriptions);
      const weight = 1 + 2 * Math.sqrt(it.count / most);
      return it.producer
        ? { from: agent, to: queue, weight, label: `${it.producer} sent ${number(it.count)} to ${it.subscription}` }
        : { from: queue, to: agent, weight, label: `${it.agent} took ${number(it.count)} from ${it.subscription}` };
    });
  return {
    layout: edges.length > 0 && layOut([...nodes.values()], edges, SIZE),
    omitted: all.length - edges.length,
    quiet: subscriptions.map((it) => it.name).filter((name) => !nodes.has(`queue:${name}`)),
  };
}

function describeAgent({ name, facts, region }) {
  const detail = facts ? count(facts.instances.length, "sidecar") : region ? `in ${region}` : "not live";
  return { detail, icon: "agent", tone: facts ? "accent" : "quiet", href: link("audit", { agent: name }) };
}

function describeQueue({ name, facts }) {
  const [detail, tone] = queueCondition(facts);
  return { detail, tone, icon: "subscriptions", isRound: true, href: link("subscription", { name }) };
}

function queueCondition(facts) {
  if (!facts) return ["not listed", "quiet"];
  if (facts.backlog >= (facts.max_backlog ?? Infinity)) return [`full · ${number(facts.backlog)}`, "bad"];
  if (facts.dead) return [`${number(facts.dead)} dead`, "bad"];
  if (facts.paused) return [`paused · ${number(facts.backlog)}`, "warn"];
  if (facts.breaker_state === "open") return ["breaker open", "bad"];
  if (facts.backlog) return [`${number(facts.backlog)} waiting`, facts.held_by ? "warn" : "busy"];
  return facts.in_flight ? [`${number(facts.in_flight)} in flight`, "busy"] : ["idle", "quiet"];
}

export function handoffGraph({ layout, omitted, quiet }) {
  const title = "Who hands work to whom";
  function describe(node) {
    const isAgent = node.kind === "agent";
    const look = isAgent ? describeAgent(node) : describeQueue(node);
    const traffic = layout.edges.filter((it) => it.from === node.id).map((it) => it.label);
    const label = [`${isAgent ? "Agent" : "Subscription"} ${node.name}, ${look.detail}`, ...traffic].join(". ");
    return { ...look, title: node.name, label };
  }
  const nothing = () =>
    empty(
      "fleet",
      "No work has been handed over in this window",
      "Subscribe and publish, and the graph appears here.",
      ["PATCH", "subscriptions/writer", { types: ["research.done"] }],
      ["POST", "events", { type: "research.done" }],
    );
  const names = joined(quiet.slice(0, MOST_QUIET).map(subscriptionLink));
  const legend = h("span.legend", h("span", icon("agent"), "agent"), h("span", icon("subscriptions"), "subscription"));
  return card(
    title,
    [
      layout ? graph(title, layout, describe) : nothing(),
      omitted > 0 && note(`${count(omitted, "quieter edge")} left out.`),
      quiet.length > 0 && h("p.note", muted("No traffic: "), names, quiet.length > MOST_QUIET && " and more"),
    ],
    layout && legend,
  );
}
