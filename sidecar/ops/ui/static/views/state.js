// The spaces of shared state.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { badge, empty, name } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, table } from "../parts/lists.js";

function scope({ scope, regions = [], warnings = [] }) {
  return [
    badge(scope, scope === "global" ? "busy" : "quiet"),
    regions.length > 0 && h("p.sub", `shared with ${regions.join(", ")}`),
    warnings.map((text) => h("p.sub", text)),
  ];
}

const COLUMNS = [
  ["Space", (it) => h("strong", h("a", { href: link("space", { name: it.name }) }, name(it.name))), "name"],
  ["Scope", scope],
  ["Mode", (it) => badge(it.mode, it.mode === "push" ? "busy" : "quiet")],
  ["Max staleness", (it) => (it.max_staleness ? duration(it.max_staleness) : "always current"), "number"],
  ["Revision", (it) => number(it.revision), "number"],
  ["History", (it) => (it.oldest_revision ? `after revision ${number(it.oldest_revision)}` : "whole"), "number"],
];

const nothing = () =>
  empty("state", "No shared state yet", "A space needs no set-up. Write a key:", [
    "PUT",
    "state/memory/plan",
    { value: { step: 1 } },
  ]);

export default {
  title: () => "State",
  about: "Spaces of revisioned keys that agents share.",
  load: ({ page }) => get("spaces", { all: true, cursor: cursorOf(page), limit: PAGE_ITEMS }),
  render: ({ spaces, cursor }) =>
    h("div.card", spaces.length ? table(spaces, (it) => it.name, COLUMNS) : nothingHere(nothing), pager(cursor)),
};
