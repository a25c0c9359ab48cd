// The three signals, each with the sidecar's sentence on what it means now.
import { h } from "../../lib/dom.js";
import { duration, number, words } from "../../lib/format.js";
import { card, muted, name, subscriptionLink } from "../../parts/basics.js";
import { table } from "../../parts/lists.js";

const SHOWN_ROWS = 5;

function signal(title, sentence, rows, keyOf, columns) {
  const rest = rows.slice(SHOWN_ROWS);
  return card(title, [
    h("p.meaning", sentence),
    rows.length > 0 && table(rows.slice(0, SHOWN_ROWS), keyOf, columns),
    rest.length > 0 && h("details.more", h("summary", `${number(rest.length)} more`), table(rest, keyOf, columns)),
  ]);
}

export function signalCards({ meaning, inter_arrival, dispatch_delay, processing_time, watchdog, completions }) {
  const work = new Map(processing_time.map((it) => [it.subscription, it]));
  const spread = (it) =>
    it && h("span", { title: `median ${duration(it.p50)}, p95 ${duration(it.p95)}` }, duration(it.mean));
  const edges = inter_arrival.toSorted((a, b) => b.count - a.count);
  const delays = dispatch_delay.toSorted((a, b) => b.mean - a.mean);
  const tally = [
    ...Object.entries(watchdog.causes).map(([cause, fires]) => [`Fired for a ${words(cause)}`, fires]),
    ...Object.entries(completions).map(([via, ended]) => [`Jobs ended by ${via}`, ended]),
  ];
  return h(
    "div.thirds",
    signal("Inter-arrival time", meaning.inter_arrival, edges, (it) => `${it.producer}\n${it.subscription}`, [
      ["Edge", (it) => [name(it.producer), muted(" → "), subscriptionLink(it.subscription)]],
      ["Mean gap", spread, "number"],
    ]),
    signal("Dispatch delay against processing", meaning.dispatch_delay, delays, (it) => it.subscription, [
      ["Subscription", (it) => subscriptionLink(it.subscription)],
      ["Waits", spread, "number"],
      ["Works", (it) => spread(work.get(it.subscription)), "number"],
    ]),
    signal("Watchdog fire rate", meaning.watchdog, tally, ([label]) => label, [
      [`${number(100 * watchdog.rate)} per 100 deliveries`, ([label]) => label],
      ["Count", ([, value]) => number(value), "number"],
    ]),
  );
}
