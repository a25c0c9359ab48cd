// A task's steps and recorded calls, as one list in the order in which they began.
import { absent, get, path } from "../../lib/api.js";

const FETCHED_AT_ONCE = 500;
// Redis notes a miss and the sidecar a call's start, so their times differ a little.
const SAME_CALL_MS = 2000;

const byStart = (one, other) => Date.parse(one.started_at) - Date.parse(other.started_at);

/** The calls as they began, each with its `ordinal` and any `miss`. A miss that has no reply is a call without `state`. */
function withMisses({ calls, misses }) {
  const [all, byAttempt] = [[...calls], Map.groupBy(calls, (it) => it.attempt)];
  for (const miss of misses) {
    const isAlike = (it) => !it.miss && ["provider", "path", "step", "model"].every((key) => it[key] === miss[key]);
    const distance = (it) => Math.abs(Date.parse(it.started_at) - Date.parse(miss.at));
    const near = byAttempt.get(miss.attempt)?.filter((it) => isAlike(it) && distance(it) < SAME_CALL_MS) ?? [];
    const [call] = near.sort((one, other) => distance(one) - distance(other));
    if (call) call.miss = miss;
    else all.push({ ...miss, started_at: miss.at, miss });
  }
  return all.sort(byStart).map((it, index) => ({ ...it, ordinal: index + 1 }));
}

const fetchPage = (route, cursor, limit) => get(route, { cursor, limit }, { result: 3 });

/** Each step has a `source`: its page's cursor, and how many steps of that page are before it. */
async function fetchAll(route) {
  let [steps, page, first] = [[], null, null];
  do {
    const cursor = page?.cursor;
    page = await fetchPage(route, cursor, FETCHED_AT_ONCE);
    first ??= page;
    steps.push(...page.steps.map((it, before) => ({ ...it, source: { cursor, before } })));
  } while (page.cursor);
  return [...steps, ...withMisses(first)].sort(byStart);
}

/** A page has room for 1 MiB of results. A step that is fetched alone has all of that. */
async function fetchResult(route, step) {
  const { cursor, before } = step.source;
  const start = before ? (await fetchPage(route, cursor, before)).cursor : cursor;
  const [alone] = (await fetchPage(route, start, 1)).steps;
  if (alone?.name === step.name) Object.assign(step, alone, { isAlone: true });
}

/**
 * Gives `{entries}`, or null if there is no such task. A long list is fetched again only if the run's latest audit
 * record is another than in the `earlier` load. `result` names a step whose result is wanted even if it is large.
 */
export async function loadEntries({ id, task, result }, latestRecord, earlier) {
  const route = path`runs/${id}/tasks/${task}/steps`;
  const mark = `${route} ${latestRecord?.seq}`;
  const isCurrent = earlier?.mark === mark && earlier.entries.length > FETCHED_AT_ONCE;
  const entries = isCurrent ? earlier.entries : await fetchAll(route).catch(absent);
  const wanted = entries?.find((it) => it.name === result && it.result_omitted && !it.isAlone);
  if (wanted) await fetchResult(route, wanted);
  return entries && { entries, mark };
}
