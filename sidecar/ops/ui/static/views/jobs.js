// Long jobs at providers.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, elapsed } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { ago, badge, empty, runLink } from "../parts/basics.js";
import { PAGE_ITEMS, choices, pager, search, table } from "../parts/lists.js";

function news(job) {
  if (job.outcome)
    return [`By ${job.via}`, job.failed_items > 0 && h("p.error", `${count(job.failed_items, "item")} failed`)];
  return [
    job.next_poll_at ? ["Next poll ", ago(job.next_poll_at)] : "Waits for its webhook",
    job.error && h("p.error", [job.error.status, job.error.message].filter(Boolean).join(": ")),
  ];
}

const COLUMNS = [
  ["Job", (it) => [h("strong", it.id), h("p.sub", [it.provider, it.kind].filter(Boolean).join(" · "))], "name"],
  ["State", (it) => [badge(it.outcome ?? (it.overdue ? "overdue" : "open")), it.status && h("p.sub", it.status)]],
  ["News", news],
  ["Run", (it) => runLink(it.run, it.task), "name"],
  ["Registered", (it) => ago(it.created_at)],
  ["Polls", (it) => it.polls, "number"],
  ["Duration", (it) => elapsed(it.created_at, it.ended_at), "number"],
];

function nothing({ state, provider, run }) {
  if (state || provider || run) return empty("jobs", "No job matches", "Clear a filter to see more.");
  const text = "With a provider in the settings, register a job, and one event tells of its end:";
  return empty("jobs", "No jobs yet", text, ["POST", "jobs", { provider: "openai", id: "batch_abc" }]);
}

export default {
  title: () => "Jobs",
  about: "Long jobs at providers, newest first. Each ends by webhook or by poll.",
  load: ({ state, provider, run, page }) =>
    get("jobs", { state, provider, run, newest_first: true, cursor: cursorOf(page), limit: PAGE_ITEMS }),
  render: ({ jobs, cursor }, params) =>
    h(
      "div.card",
      h(
        "div.card-head",
        choices("State", "state", [
          ["", "All"],
          ["open", "Open"],
          ["ended", "Ended"],
        ]),
        search({ provider: "Provider", run: "Run" }),
      ),
      jobs.length ? table(jobs, (it) => `${it.provider}\n${it.id}`, COLUMNS) : nothing(params),
      pager(cursor),
    ),
};
