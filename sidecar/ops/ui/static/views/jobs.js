// Long jobs at providers.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, elapsed, number } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { now } from "../lib/time.js";
import { ago, badge, empty, name, prose, runLink } from "../parts/basics.js";
import { PAGE_ITEMS, choices, nothingHere, pager, search, table } from "../parts/lists.js";

const STATES = [
  ["", "All"],
  ["open", "Open"],
  ["overdue", "Overdue"],
  ["ended", "Ended"],
];
const AT_THE_DEADLINE = { alert: "alerts", fail: "fails", retry: "is retried" };

const hasPassed = (time) => Date.parse(time) <= now();
const keyOf = (job) => `${job.provider}\n${job.id}`;

function identity({ id, provider, kind, run, task }) {
  return [h("strong", name(id)), h("p.sub", `${provider} · ${kind}`), run && h("p.sub", "run ", runLink(run, task))];
}

function progress({ outcome, via, next_poll_at }) {
  if (outcome) return `By ${via}`;
  if (!next_poll_at) return "Waits for its webhook";
  return [hasPassed(next_poll_at) ? "Poll was due " : "Next poll ", ago(next_poll_at)];
}

function news(job) {
  const { error, failed_items, parked } = job;
  return [
    progress(job),
    failed_items > 0 && h("p.error", `${count(failed_items, "item")} failed`),
    error && h("p.error", "Last poll: ", prose(error.message)),
    parked > 0 && h("p.sub", `${number(parked)} parked on it`),
  ];
}

/** How long the job was given, and while it is open, where it stands with that. */
function limit(job, time, ahead) {
  const given = duration((Date.parse(time) - Date.parse(job.created_at)) / 1000);
  return [given, !job.outcome && h("p.sub", hasPassed(time) ? "passed " : `${ahead} `, ago(time))];
}

const COLUMNS = [
  ["Job", identity, "name"],
  ["State", (it) => [badge(it.outcome ?? (it.overdue ? "overdue" : "open")), it.status && h("p.sub", it.status)]],
  ["News", news],
  ["Polls", (it) => [number(it.polls), it.polled_at && h("p.sub", ago(it.polled_at))], "number"],
  ["Duration", (it) => [elapsed(it.created_at, it.ended_at), h("p.sub", "from ", ago(it.created_at))], "number"],
  ["SLA", (it) => limit(it, it.sla_at, "ends"), "number"],
  ["Deadline", (it) => limit(it, it.deadline_at, AT_THE_DEADLINE[it.on_timeout]), "number"],
];

function nothing() {
  const text = "With a provider in the settings, register a job, and one event tells of its end:";
  return empty("jobs", "No jobs yet", text, ["POST", "jobs", { provider: "openai", id: "batch_abc" }]);
}

async function load({ state, id, provider, run, page }) {
  // A job that has ended late is still marked overdue, but needs nobody's attention.
  const standing = state === "overdue" ? { state: "open", overdue: true } : { state };
  const list = (query) => get("jobs", { ...standing, provider, run, newest_first: true, limit: PAGE_ITEMS, ...query });
  const { jobs, cursor } = await list({ contains: id, cursor: cursorOf(page) });
  if (!id) return { jobs, cursor };
  // The job with this very id comes first, even behind pages of longer ids that have it as a part.
  const exact = cursor && !page ? (await list({ id })).jobs : jobs.filter((it) => it.id === id);
  return { jobs: [...exact, ...jobs.filter((it) => it.id !== id)], cursor };
}

export default {
  title: () => "Jobs",
  about: "Long jobs at providers, newest first. Each ends by webhook, or by a poll once its SLA has passed.",
  load,
  staleAt: ({ jobs }) => Math.min(...jobs.map((it) => Date.parse(it.next_poll_at)).filter((it) => it > now())),
  render: ({ jobs, cursor }) =>
    h(
      "div.card",
      h("div.card-head", choices("State", "state", STATES), search({ id: "Job id", provider: "Provider", run: "Run" })),
      jobs.length ? table(jobs, keyOf, COLUMNS) : nothingHere(nothing),
      pager(cursor),
    ),
};
