// Leases in use, with a row for each holder. And one lease, with all its holders and its line.
import { get, path, queryString, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, elapsed, number } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { now } from "../lib/time.js";
import { action } from "../parts/actions.js";
import { agentLink, ago, card, empty, joined, muted, name, naming, note } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, table } from "../parts/lists.js";

const NAMED_WAITERS = 3;

const leaseLink = (lease, text) => h("a", { href: link("lease", { name: lease.name }) }, text);
const permits = (lease) => `${number(lease.holding)} of ${number(lease.permits ?? 0)}`;

// The API's order is by expiry, which every renewal changes. So holders are sorted, and shown only if it gave all.
function rowsOf(lease) {
  if (lease.holding === 0 || lease.holders.length < lease.holding) return [{ lease }];
  return lease.holders.toSorted((a, b) => a.fence - b.fence).map((holder) => ({ lease, holder }));
}

const keyOf = ({ lease, holder }) => `${lease.name}\n${holder?.fence}`;

function heldBy({ lease, holder }) {
  if (holder) return [agentLink(holder.agent), h("p.sub", `fence ${holder.fence}`)];
  return lease.holding > 0 ? leaseLink(lease, count(lease.holding, "holder")) : muted("nobody");
}

function line({ waiting, waiters }) {
  if (waiting === 0) return muted("nobody");
  const named = waiters.slice(0, NAMED_WAITERS).map((it) => agentLink(it.agent));
  const rest = waiting > named.length && ` and ${number(waiting - named.length)} more`;
  return [`${number(waiting)} waiting`, h("p.sub", joined(named), rest)];
}

function breakLease({ lease, holder }) {
  if (!holder) return "";
  const others = lease.permits > 1 ? "Other holders keep it, and waiters" : "Waiters";
  return action("Break", {
    question: {
      title: naming`Take ${lease.name} from ${holder.agent}?`,
      text: `This holder loses it, even if it is still at work. ${others} stay in line.`,
      facts: [
        ["Lease", lease.name],
        ["Held by", holder.agent],
        ["Since", clock(holder.since)],
        ["Fence", holder.fence],
      ],
    },
    run: () => send("DELETE", path`leases/${lease.name}` + queryString({ fence: holder.fence })),
    done: `${holder.agent} no longer holds ${lease.name}.`,
    right: ["breakLease", lease.name],
    style: "danger",
  });
}

// A time that has passed tells nothing until the next load, since the holder may have renewed.
const expiry = ({ expires_at }) => (Date.parse(expires_at) > now() ? ago(expires_at) : "now");

const HOLDER = [
  ["Held by", heldBy, "name"],
  ["For", ({ holder }) => holder && elapsed(holder.since)],
  ["Ends unless renewed", ({ holder }) => holder && expiry(holder)],
];
const ACTIONS = ["Actions", breakLease, "buttons"];
const COLUMNS = [
  ["Lease", ({ lease }) => h("strong", leaseLink(lease, name(lease.name))), "name"],
  ...HOLDER,
  ["Permits in use", ({ lease }) => permits(lease), "number"],
  ["In line", ({ lease }) => line(lease)],
  ACTIONS,
];
const WAITER = [
  ["Place", (it) => it.place],
  ["Agent", (it) => agentLink(it.agent), "name"],
  ["Has waited", (it) => elapsed(it.since), "number"],
];

const firstExpiry = (leases) => Math.min(...leases.flatMap((it) => it.holders).map((it) => Date.parse(it.expires_at)));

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
  staleAt: ({ leases }) => firstExpiry(leases),
  render: ({ leases, cursor }) =>
    h("div.card", leases.length ? table(leases.flatMap(rowsOf), keyOf, COLUMNS) : nothingHere(nothing), pager(cursor)),
};

function renderOne(lease) {
  const waiters = lease.waiters.map((it, index) => ({ ...it, place: index + 1 }));
  const unlisted = lease.waiting - waiters.length;
  return [
    card(
      "Holders",
      lease.holding ? table(rowsOf(lease), keyOf, [...HOLDER, ACTIONS]) : note("Nobody holds this lease."),
      lease.permits && muted(`${permits(lease)} in use`),
    ),
    card("In line", [
      lease.waiting ? table(waiters, (it) => it.place, WAITER) : note("Nobody waits for it."),
      unlisted > 0 && note(`And ${number(unlisted)} more.`),
    ]),
  ];
}

export const lease = {
  title: (params) => params.name ?? "Lease",
  parent: { name: "leases", label: "Leases" },
  load: (params) => get(path`leases/${params.name ?? ""}`),
  staleAt: (it) => firstExpiry([it]),
  render: renderOne,
};
