// One key's value, and its history.
import { absent, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { ago, badge, card, facts, json, jsonBlock, note, writer } from "../parts/basics.js";
import { nothingHere, pager, table } from "../parts/lists.js";

const CHANGES = 25;

function kind({ expired, deleted, purged, patch }) {
  if (purged) return badge("purged");
  if (expired || deleted) return badge(expired ? "expired" : "deleted");
  return badge(patch ? "patched" : "written", "busy");
}

const COLUMNS = [
  ["Revision", (it) => number(it.revision), "number"],
  ["Change", kind],
  ["Value", (it) => (it.deleted ? null : json(it.value ?? "null"))],
  ["Patch", (it) => json(it.patch)],
  ["By", writer, "name"],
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


function current(item) {
  const about = facts([
    ["Revision", number(item.revision)],
    ["Written by", writer(item)],
    ["Updated", ago(item.updated_at)],
    ["Expires", item.expires_at && ago(item.expires_at)],
  ]);
  return h("div.padded", jsonBlock(item.value ?? "null"), about);
}

function loss({ trimmed, oldest_revision }) {
  const kept = `The space keeps its history after revision ${number(oldest_revision)}.`;
  if (trimmed) return note(`This history is trimmed: earlier changes of the key are no longer kept. ${kept}`);
  return oldest_revision > 0 && note(`${kept} If the key was deleted before that, those changes are not shown.`);
}

export default {
  title: ({ space, key }) => `${space} / ${key}`,
  parent: { name: "state", label: "State" },
  load,
  actions: (_, { space }) => h("a.button", { href: link("space", { name: space }) }, "All keys of the space"),
  render: ({ item, changes, cursor, ...history }) => [
    card("Value", item ? current(item) : note("The key has no value now.")),
    card("History", [
      changes.length ? table(changes, (it) => it.revision, COLUMNS) : nothingHere(note("No change is kept.")),
      (history.trimmed || !cursor) && loss(history),
      pager(cursor),
    ]),
  ],
};
