// The keys of one space.
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { agentLink, ago, empty, json, muted } from "../parts/basics.js";
import { pager, search, table } from "../parts/lists.js";

// Each comes with its value, of up to 512 KiB.
const KEYS = 25;

function render({ items, revision, cursor }, { name: space, prefix }) {
  const columns = [
    ["Key", ({ key }) => h("strong", h("a", { href: link("key", { space, key }) }, key)), "name"],
    ["Value", (it) => json(it.value ?? "null")],
    ["Written by", (it) => agentLink(it.agent), "name"],
    ["Updated", (it) => [ago(it.updated_at), it.expires_at && h("p.sub", "expires ", ago(it.expires_at))]],
    ["Revision", (it) => number(it.revision), "number"],
  ];
  const nothing = () =>
    prefix
      ? empty("state", "No key has this prefix", "Clear it to see all keys.")
      : empty("state", "This space has no keys", "Write one:", ["PUT", path`state/${space}/plan`, { value: 1 }]);
  return h(
    "div.card",
    h("div.card-head", search({ prefix: "Key prefix" }), muted(`As of revision ${number(revision)}`)),
    items.length ? table(items, (it) => it.key, columns) : nothing(),
    pager(cursor),
  );
}

export default {
  title: ({ name }) => name ?? "Space",
  parent: { name: "state", label: "State" },
  load: ({ name = "", prefix, page }) =>
    get(path`state/${name}`, { prefix, cursor: cursorOf(page), limit: KEYS }, { value: 3 }),
  render,
};
