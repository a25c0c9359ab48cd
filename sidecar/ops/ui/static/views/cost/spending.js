// Usage over the last days, summed by day and by the values of one key.
import { getAll } from "../../lib/api.js";
import { now } from "../../lib/time.js";

const DAY_MS = 86_400_000;
const EARLIER_DAYS_MS = 300_000;
const FIGURES = ["usd", "calls", "input_tokens", "output_tokens", "replayed_calls", "saved_usd", "unpriced_calls"];

let past = null;

/**
 * Earlier days are most of the rows and hardly change, so they are seldom fetched again.
 * A fetch that outlasts its load goes on, and serves the next one.
 */
function earlierRows(query) {
  const question = JSON.stringify(query);
  if (past?.question !== question || now() > past.staleAt) {
    const fetched = (past = { question, staleAt: Infinity, rows: getAll("usage", query) });
    fetched.rows.then(
      () => (fetched.staleAt = now() + EARLIER_DAYS_MS),
      () => (fetched.staleAt = 0),
    );
  }
  return past.rows;
}

function total(rows) {
  const sums = FIGURES.map((figure) => [figure, rows.reduce((sum, row) => sum + row[figure], 0)]);
  return Object.fromEntries(sums);
}

/** `groups` has the costliest first. Each has its `name`, its figures and its `rows`, one for a day. */
export async function loadSpending(by, length, tenant) {
  const days = Array.from({ length }, (_, at) => new Date(now() - (length - 1 - at) * DAY_MS).toISOString().slice(0, 10));
  const [today, query] = [days.at(-1), { by: ["day", by], tenant }];
  const parts = [earlierRows({ ...query, since: days[0], until: today }), getAll("usage", { ...query, since: today })];
  const rows = (await Promise.all(parts)).flat();
  const groups = [...Map.groupBy(rows, (it) => it[by])].map(([name, rows]) => ({ name, rows, ...total(rows) }));
  const byDay = Map.groupBy(rows, (it) => it.day);
  return {
    by,
    total: total(groups),
    days: days.map((day) => ({ day, ...total(byDay.get(day) ?? []) })),
    groups: groups.sort((one, other) => other.usd - one.usd),
  };
}
