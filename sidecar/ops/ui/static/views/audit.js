// The audit trail, latest first, and its verification.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, number } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { now } from "../lib/time.js";
import { action } from "../parts/actions.js";
import { empty, notice } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, search } from "../parts/lists.js";
import { recordTable } from "../parts/records.js";

// Verifying reads the whole trail, so it is done on request only, and its verdict outlasts refreshes.
let verdict = null;

async function verify() {
  verdict = null;
  const found = await get("audit/verify").catch((problem) => ({ failure: problem.message }));
  verdict = { ...found, time: now() };
}

function showVerdict({ ok, records, head, problems, more_problems, time, failure }) {
  if (failure) return notice("warn", "The chain could not be checked.", `${failure} Tried at ${clock(time)}.`);
  if (ok) {
    const text = [`${count(records, "record")}, checked at ${clock(time)}.`, head && [" Head ", h("code", head)]];
    return notice("good", "The chain is whole.", text);
  }
  const lines = problems.map((it) => h("span.problem", h("strong", it.kind), ` ${it.detail}`));
  return notice("bad", "The chain is broken.", [lines, more_problems > 0 && `And ${number(more_problems)} more.`]);
}

const WHOLE_NAMES = "Filters match whole names, and case counts.";
const BEYOND_A_RUN = [
  "Leases, once claims and state writes are here if they were part of a task's ack, or named its ",
  h("code", "delivery"),
  ". Others do not know their run: filter by the agent to see them.",
];

function nothing() {
  return empty("audit", "Nothing has happened yet", "Every transition leaves a record. Make one:", [
    "POST",
    "events",
    { type: "hello" },
  ]);
}

export default {
  title: () => "Audit trail",
  about: "Every transition, latest first, in a hash chain.",
  load: ({ run, agent, event, page }) =>
    get("audit/latest", { run, agent, event, cursor: cursorOf(page), limit: PAGE_ITEMS }),
  actions: () => action("Verify the chain", { run: verify, style: "primary", right: ["verifyAudit"] }),
  render: ({ records, cursor }, params) => [
    verdict && showVerdict(verdict),
    h(
      "div.card",
      h("div.card-head", search({ run: "Run", agent: "Agent", event: "Event id" })),
      params.run && h("p.note.muted", BEYOND_A_RUN),
      records.length ? recordTable(records, true) : nothingHere(nothing),
      !records.length && (params.run || params.agent || params.event) && h("p.note.muted", WHOLE_NAMES),
      pager(cursor),
    ),
  ],
};
