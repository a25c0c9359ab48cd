// One key's value, and its history.
import { absent, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { agentLink, ago, badge, card, json, jsonBlock, muted } from "../parts/basics.js";
import { pager, table } from "../parts/lists.js";

const CHANGES = 25;

function kind({ expired, deleted, patch }) {
  if (expired || deleted) return badge(expired ? "expired" : "deleted");
  return badge(patch ? "patched" : "written", "busy");
}

const COLUMNS = [
  ["Revision", (it) => number(it.revision), "number"],
  ["Change", kind],
  ["Value", (it) => (it.deleted ? null : json(it.value ?? "null"))],
  ["Patch", (it) => json(it.patch)],
  ["By", (it) => agentLink(it.agent), "name"],
  ["When", (it) => ago(it.updated_at)],
];

async function load({ space = "", key = "", page }) {
  const route = path`state/${space}/${key}`;
  const [item, history] = await Promise.all([
    get(route, { max_staleness: 0 }, { value: 1 }).catch(absent),
    get(`${route}/history`, { cursor: cursorOf(page), limit: CHANGES }, { value: 3, patch: 3 }),
  ]);
  return { item, ...history };
}

const note = (text) => h("p.note", muted(text));

export default {
  title: ({ space, key }) => `${space} / ${key}`,
  parent: { name: "state", label: "State" },
  load,
  actions: (_, { space }) => h("a.button", { href: link("space", { name: space }) }, "All keys of the space"),
  render: ({ item, changes, cursor }) => [
    card("Value", item ? h("div.padded", jsonBlock(item.value ?? "null")) : note("The key has no value now.")),
    card("History", [
      changes.length ? table(changes, (it) => it.revision, COLUMNS) : note("No change is kept."),
      pager(cursor),
    ]),
  ],
};
