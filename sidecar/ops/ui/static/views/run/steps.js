// The chosen task's steps and calls, a page at a time, as rows of the timeline that open to their details.
import { h } from "../../lib/dom.js";
import { clock, count, elapsed, gist, number, shorten, words } from "../../lib/format.js";
import { readable } from "../../lib/json.js";
import { linkWith } from "../../lib/route.js";
import { badge, code, facts, jsonBlock, muted, name, note, toneOf } from "../../parts/basics.js";
import { icon } from "../../parts/icons.js";
import { choices, pageLink, search } from "../../parts/lists.js";
import { awaited, endOfWait } from "../../parts/waits.js";

const [PAGE_ROWS, MOST_MISSES, LABEL_CHARACTERS, PREVIEW_CHARACTERS] = [25, 10, 20, 60];
const ICONS = { waiting: "suspended", timed_out: "failed" };
const KINDS = {
  steps: (it) => it.kind,
  calls: (it) => !it.kind,
  replayed: (it) => it.replays > 0,
  waiting: (it) => it.state === "waiting",
  failed: (it) => ["failed", "timed_out"].includes(it.state),
};
const UNFILTERED = { only: null, step: null, row: null };

/** Chooses a task of this run, or with null none. Its steps begin at their first page. */
export const linkToTask = (task) => linkWith({ task, ...UNFILTERED, result: null });

// The first call of a first attempt never has a recording, so its miss is no news.
const isTelling = ({ miss }) => miss?.attempt > 1;

function row({ key, title, look, tone, remarks, bars, took, details }) {
  const label = h("span.label", { class: tone, title }, icon(look), h("span", name(title, LABEL_CHARACTERS)));
  const line = h("summary.lane", label, h("span.track", bars), h("span.took", took), h("span.remarks", remarks));
  return h("details.step", { key }, line, h("div.padded", details));
}

const replayMark = (axis, { replayed_at }) => replayed_at && axis.mark("replay", "Last replayed", replayed_at);
const replayBadge = ({ replays }) =>
  replays > 0 && h("span.badge.accent", replays > 1 ? `replayed ${count(replays, "time")}` : "replayed");

const preview = (result) => h("code", shorten(readable(result.slice(0, 6 * PREVIEW_CHARACTERS)), PREVIEW_CHARACTERS));

function omission({ name: result, isAlone }) {
  if (isAlone) return h("p.sub", "Its result is over 1 MiB, which is too large to show.");
  return h("p", h("a.button", { href: linkWith({ result }) }, "Load its result"));
}

function stepRow(step, axis) {
  const { kind, state, started_at, ended_at } = step;
  const isOpen = state === "waiting";
  const tone = isOpen ? "paused" : toneOf(state);
  const recorded = step.result ? ["recorded ", preview(step.result)] : "recorded a result";
  const pairs = [
    ["Step", step.name],
    ["Attempt", step.attempt],
    ["Began", clock(started_at)],
    ["Last replayed", step.replayed_at && clock(step.replayed_at)],
  ];
  return row({
    key: `step ${step.name}`,
    title: step.name,
    look: ICONS[state] ?? state,
    tone,
    remarks: [
      h(
        "span",
        kind === "result" ? recorded : [isOpen ? "waits for " : "waited for ", awaited(step)],
        state !== "done" && [" · ", isOpen ? endOfWait(step) : words(state)],
        state === "failed" && step.error && `: ${gist(step.error)}`,
      ),
      replayBadge(step),
    ],
    bars: [axis.span(tone, `${kind}, ${words(state)}`, started_at, ended_at), replayMark(axis, step)],
    took: kind === "result" ? "" : elapsed(started_at, ended_at),
    details: [
      facts(pairs),
      step.error && h("div.failure", h("h3", "Error"), code(step.error)),
      step.result && h("div.result", h("h3", "Result"), jsonBlock(step.result)),
      step.result_omitted && !step.result && omission(step),
    ],
  });
}

function fateOf({ state, reason }) {
  if (!state) return "still open, or got no whole 2xx reply";
  return reason ? `${words(state)}: ${words(reason)}` : words(state);
}

function callRow(call, axis) {
  const { provider, model, miss, state, started_at, ended_at } = call;
  const tone = state === "recorded" ? "good" : state ? "warn" : "quiet";
  const pairs = [
    ["Request", h("code", `POST ${call.path}`)],
    ["Provider", provider],
    ["Model", model],
    ["In the step", call.step],
    ["Attempt", call.attempt],
    ["Sent", clock(started_at)],
    ["Reply", state && `${call.status}, ${count(call.size, "byte")}`],
    ["Last replayed", call.replayed_at && clock(call.replayed_at)],
  ];
  return row({
    key: `call ${call.ordinal}`,
    title: model ?? provider,
    look: "call",
    tone,
    remarks: [
      h("span", `call ${number(call.ordinal)} to `, name(provider), " · ", fateOf(call)),
      replayBadge(call),
      isTelling(call) && badge(`first new call of attempt ${miss.attempt}`, "warn"),
    ],
    bars: [axis.span(tone, "Call", started_at, ended_at ?? started_at), replayMark(axis, call)],
    took: ended_at ? elapsed(started_at, ended_at) : "",
    details: facts(pairs),
  });
}

function tools(entries, shown, first) {
  const tally = Object.entries(KINDS).map(([kind, test]) => [kind, entries.filter(test).length]);
  const options = tally.filter(([, total]) => total > 0).map(([kind, total]) => [kind, `${kind} ${number(total)}`]);
  const last = Math.floor((shown.length - 1) / PAGE_ROWS) * PAGE_ROWS;
  const to = (label, row) => pageLink(label, row !== first && linkWith({ row }));
  const position = `${number(first + 1)} to ${number(Math.min(first + PAGE_ROWS, shown.length))} of ${number(shown.length)}`;
  return [
    h(
      "div.filters",
      choices("Steps and calls", "only", [["", "all"], ...options], "", { row: null }),
      search({ step: "Step or model" }, "Find", (values) => linkWith({ ...values, row: null })),
    ),
    last > 0 &&
      h(
        "div.pager",
        muted(position),
        to("First", 0),
        to("Earlier", Math.max(0, first - PAGE_ROWS)),
        to("Later", Math.min(last, first + PAGE_ROWS)),
        to("Last", last),
      ),
  ];
}

export function stepRows(task, entries, axis, { only, step, row: wanted }) {
  if (entries.length === 0) return null;
  const isOfKind = Object.hasOwn(KINDS, only) ? KINDS[only] : () => true;
  const isFound = (it) => [it.name, it.model, it.step].some((text) => text?.toLowerCase().includes(step.toLowerCase()));
  const shown = entries.filter((it) => isOfKind(it) && (!step || isFound(it)));
  const place = Math.max(0, Math.min(Number.parseInt(wanted) || 0, shown.length - 1));
  const first = place - (place % PAGE_ROWS);
  return h(
    "div.steps",
    { key: `steps of ${task.name}`, role: "group", "aria-label": `Steps of ${task.name}` },
    (entries.length > PAGE_ROWS || only || step) && tools(entries, shown, first),
    shown.slice(first, first + PAGE_ROWS).map((it) => (it.kind ? stepRow : callRow)(it, axis)),
    shown.length === 0 && note("No step or call matches."),
  );
}

/** Where each later attempt stopped replaying. In a long list, each leads to its page. */
export function missList(entries) {
  const missed = entries.filter(isTelling).slice(-MOST_MISSES);
  function line(call) {
    const label = `call ${number(call.ordinal)}`;
    const href = entries.length > PAGE_ROWS && linkWith({ ...UNFILTERED, row: entries.indexOf(call) });
    const where = h("span", `Attempt ${call.miss.attempt}: `, href ? h("a", { href }, label) : label);
    return h("li", { key: call.ordinal }, where, muted(`after ${count(call.miss.replayed, "replay")}`));
  }
  return missed.length > 0 && h("div.misses", h("h3", "First call without a recording"), h("ol", missed.map(line)));
}
