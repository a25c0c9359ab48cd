// Leases in use, with their holders and their lines.
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { elapsed, number } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { action } from "../parts/actions.js";
import { agentLink, empty, joined, muted } from "../parts/basics.js";
import { PAGE_ITEMS, pager, table } from "../parts/lists.js";

// Renewals are not announced, so an expiry shown here would soon be wrong.
const holder = (it) =>
  h("p", { key: it.fence }, agentLink(it.agent), muted(` for ${elapsed(it.since)} · fence ${it.fence}`));

function line({ waiting, waiters }) {
  const unlisted = waiting - waiters.length;
  return waiting
    ? [joined(waiters.map((it) => agentLink(it.agent))), unlisted > 0 && ` and ${number(unlisted)} more`]
    : null;
}

function breakLease({ name }) {
  return action("Break", {
    question: {
      title: `Break ${name}?`,
      text: "Its holders lose it, even if they are still at work. Waiters stay in line.",
    },
    run: () => send("DELETE", path`leases/${name}`),
    done: `${name} is broken.`,
    style: "danger",
  });
}

const COLUMNS = [
  ["Lease", (it) => h("strong", it.name), "name"],
  ["Held by", (it) => it.holders.map(holder)],
  ["In line", line],
  ["Permits", (it) => it.permits, "number"],
  ["Actions", breakLease, "buttons"],
];

const nothing = () =>
  empty("leases", "No lease is held", "A lease lets one agent at a time use something:", [
    "POST",
    "leases/browser",
    { ttl: 60 },
  ]);

export default {
  title: () => "Leases",
  about: "Locks and semaphores that are in use now.",
  load: ({ page }) => get("leases", { cursor: cursorOf(page), limit: PAGE_ITEMS }),
  render: ({ leases, cursor }) =>
    h("div.card", leases.length ? table(leases, (it) => it.name, COLUMNS) : nothing(), pager(cursor)),
};
