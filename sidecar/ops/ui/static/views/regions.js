// The links to the other regions, and what waits to go there.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number, size } from "../lib/format.js";
import { badge, card, empty, muted, prose } from "../parts/basics.js";
import { meter } from "../parts/charts.js";
import { table } from "../parts/lists.js";

const NEARLY_FULL = 0.8;

function state({ retired, connected }) {
  if (retired) return badge("retired");
  return connected ? badge("connected", "good") : badge("down", "bad");
}

function held({ held_bytes: bytes, max_bytes: most }) {
  const share = Math.min(1, bytes / most);
  const tone = share === 1 ? "bad" : share > NEARLY_FULL ? "warn" : "accent";
  const amount = bytes < 2 ** 20 ? `${Math.ceil(bytes / 2 ** 10)} KiB` : size(bytes);
  return [meter(share, tone), h("p.sub", `${amount} of ${size(most)}`)];
}

function clock({ connected, clock_offset: offset }) {
  return connected && offset != null ? `${offset < 0 ? "−" : "+"}${duration(Math.abs(offset))}` : null;
}

function problems(it) {
  const texts = [
    it.problem,
    it.held_bytes >= it.max_bytes && "The limit is reached, so writes that would go there are refused.",
    it.refused > 0 && `Messages from it that were refused: ${number(it.refused)}. The last: ${it.last_refusal}`,
    ...(it.warnings ?? []),
  ].filter(Boolean);
  return texts.length ? texts.map((text) => h("p", prose(text))) : null;
}

const unlessRetired = (content) => (it) => (it.retired ? null : content(it));

const COLUMNS = [
  ["Region", (it) => h("strong", it.name), "name"],
  ["Link", state],
  ["Lag", unlessRetired((it) => duration(it.lag)), "number"],
  ["Pending", unlessRetired((it) => number(it.pending)), "number"],
  ["Held", unlessRetired(held)],
  ["Round trip", (it) => (it.connected ? duration(it.round_trip) : null), "number"],
  ["Its clock", clock, "number"],
  ["Problems", unlessRetired(problems), "details"],
];

const nothing = () =>
  empty("regions", "No other regions", "Give a sidecar the settings region and regions. The links are then listed by:", [
    "GET",
    "regions",
  ]);

export default {
  title: () => "Regions",
  about: "The links to the other regions, and what waits to go there.",
  load: () => get("regions"),
  render: ({ region, regions }) =>
    regions.length
      ? card(
          `From ${region}`,
          table(regions, (it) => it.name, COLUMNS),
          muted("Lag is the age of the oldest pending message."),
        )
      : h("div.card", nothing()),
};
