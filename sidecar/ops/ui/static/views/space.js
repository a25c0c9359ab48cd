// The keys of one space.
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { ago, empty, json, muted, name, writer } from "../parts/basics.js";
import { nothingHere, pager, search, table } from "../parts/lists.js";

// Each comes with its value, of up to 512 KiB.
const KEYS = 25;

function render({ items, revision, cursor }, { name: space }) {
  const columns = [
    ["Key", ({ key }) => h("strong", h("a", { href: link("key", { space, key }) }, name(key))), "name"],
    ["Value", (it) => json(it.value ?? "null")],
    ["Written by", writer, "name"],
    ["Updated", (it) => [ago(it.updated_at), it.expires_at && h("p.sub", "expires ", ago(it.expires_at))]],
    ["Revision", (it) => number(it.revision), "number"],
  ];
  const nothing = () =>
    empty("state", "This space has no keys", "Check its name, or write one:", [
      "PUT",
      path`state/${space}/plan`,
      { value: 1 },
    ]);
  const fields = { contains: "Part of a key", prefix: "Key prefix" };
  return h(
    "div.card",
    h("div.card-head", search(fields), muted(`As of revision ${number(revision)}`)),
    items.length ? table(items, (it) => it.key, columns) : nothingHere(nothing),
    pager(cursor),
  );
}

export default {
  title: ({ name }) => name ?? "Space",
  parent: { name: "state", label: "State" },
  load: ({ name = "", contains, prefix, page }) =>
    get(path`state/${name}`, { contains, prefix, latest: true, cursor: cursorOf(page), limit: KEYS }, { value: 3 }),
  render,
};
