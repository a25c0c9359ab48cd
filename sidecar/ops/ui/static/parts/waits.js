// What a step waits for, and suspended work as a table.
import { h } from "../lib/dom.js";
import { clock, duration, elapsed } from "../lib/format.js";
import { link } from "../lib/route.js";
import { now } from "../lib/time.js";
import { name, runLink, subscriptionLink, taskLink } from "./basics.js";
import { table } from "./lists.js";

const eventOf = ({ type, subject, run }) => [
  ["an event ", h("code", name(type))],
  subject && [" about ", name(subject)],
  run && [" in ", runLink(run)],
];

const AWAITED = {
  sleep: () => "the end of a sleep",
  event: (it) => eventOf(it.event),
  ask: (it) => ["an answer in ", runLink(it.run)],
  approval: (it) => ["an approval in ", runLink(it.run)],
  run: (it) => ["the run ", runLink(it.run)],
  job: ({ job }) => ["the job ", h("a", { href: link("jobs", job) }, name(job.id)), " at ", name(job.provider)],
  all: () => "all of a group of steps",
  any: () => "any of a group of steps",
};

/** For a step, or a `waiting_for`. */
export const awaited = (it) => AWAITED[it.kind]?.(it);

export function endOfWait({ kind, until }) {
  if (!until) return "no timeout";
  const left = Math.ceil((Date.parse(until) - now()) / 1000);
  const when = h("time", { datetime: until, title: clock(until) }, left > 0 ? `in ${duration(left)}` : "now");
  return [kind === "sleep" ? "wakes " : "times out ", when];
}

function identity({ run, task, event }) {
  if (task) return [h("strong", taskLink(run, task)), h("p.sub", "in ", runLink(run))];
  const trail = h("a", { href: link("audit", { event: event.id }) }, name(event.id));
  return [h("strong", name(event.type), event.subject && [" · ", name(event.subject)]), h("p.sub", trail)];
}

export function suspendedTable(pieces, withSubscription) {
  const columns = [
    ["Work", identity, "name wide"],
    withSubscription && ["Subscription", (it) => subscriptionLink(it.subscription), "name"],
    ["Step", (it) => h("span", name(it.waiting_for.step)), "name"],
    ["Waits for", (it) => awaited(it.waiting_for)],
    ["Suspended for", (it) => elapsed(it.since), "number"],
    ["Ends", (it) => endOfWait(it.waiting_for), "number"],
  ];
  return table(pieces, (it) => `${it.event.sequence} ${it.subscription}`, columns.filter(Boolean));
}
