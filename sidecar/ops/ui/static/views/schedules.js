// Schedules, with their coming slots and what became of the last.
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { cursorOf, link } from "../lib/route.js";
import { action } from "../parts/actions.js";
import { ago, badge, empty, json, jsonBlock, muted, name, naming, prose, runLink } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, table } from "../parts/lists.js";

const IF_NOT_ENDED = {
  skip: "nothing is started",
  allow: "the new one runs beside it",
  queue: "the new one waits for it, unless one waits already",
  cancel: "it is cancelled",
};

const rhythm = ({ cron, every, timezone }) => (cron ? [h("code", cron), ` ${timezone}`] : `every ${duration(every)}`);

const factsOf = (it, ...more) => [["Schedule", it.name], ["When", rhythm(it)], ...more];

function trigger(it) {
  const overlap = it.last_run ? ` If ${it.last_run} has not ended, ${IF_NOT_ENDED[it.overlap]}.` : "";
  return action("Trigger", {
    right: ["triggerSchedule", it.name],
    question: {
      title: naming`Trigger ${it.name}?`,
      text: `It ${it.run ? "submits this run" : "publishes this event"} now, and no slot moves.${it.run ? overlap : ""}`,
      facts: factsOf(it, [it.run ? "Run" : "Event", jsonBlock(it.run ?? it.event)]),
    },
    run: () => send("POST", path`schedules/${it.name}/trigger`),
    done: ({ id, outcome, error }) =>
      ({
        fired: `${it.run ? "Submitted" : "Published"} ${id}.`,
        queued: `${id} starts when the last run has ended.`,
        skipped: { tone: "warn", text: `Nothing was started: the last run of ${it.name} has not ended.` },
        failed: { tone: "bad", text: `${id} was refused: ${error}` },
      })[outcome],
  });
}

function pauseOrResume(it) {
  const [label, verb] = it.paused ? ["Resume", "resume"] : ["Pause", "pause"];
  return action(label, {
    // One key for both, so that the button keeps the focus.
    key: "steer",
    right: [`${verb}Schedule`, it.name],
    question: {
      title: naming`${label} ${it.name}?`,
      text: it.paused
        ? "It goes on with its next slot. Those that fell into the pause are not caught up."
        : "No slot fires, and none is caught up later. Runs that it has started go on.",
      facts: factsOf(
        it,
        ["Next slot", it.next.length > 0 && clock(it.next[0])],
        ["Queued, and will be dropped", !it.paused && it.queued],
      ),
    },
    run: () => send("POST", path`schedules/${it.name}/${verb}`),
    done: `${it.paused ? "Resumed" : "Paused"} ${it.name}.`,
  });
}

function coming({ paused, next: [first, ...later] }) {
  if (paused) return badge("paused");
  if (!first) return "never";
  const times = later.map((it) => h("p.sub", h("time", { datetime: it, title: it }, clock(it))));
  return h("details.slots", h("summary", ago(first), h("p.sub", clock(first))), times);
}

function lastOutcome({ last, last_run, queued, run }) {
  if (!last) return muted("none yet");
  const event = h("a", { href: link("audit", { event: last.id }) }, name(last.id));
  return [
    h("div", badge(last.outcome), " ", ago(last.at)),
    last.error && h("p.error", prose(last.error)),
    !run && last.outcome === "fired" && h("p.sub", "Event ", event),
    last_run && h("p.sub", "Last run ", runLink(last_run)),
    queued && h("p.sub", "Queued ", name(queued)),
  ];
}

const starts = ({ run, event, overlap, catch_up }) => [
  json(run ?? event, run ? "A run" : "An event"),
  h("p.sub", run && `overlap: ${overlap} · `, `catch up: ${catch_up}`),
];

const COLUMNS = [
  ["Schedule", (it) => [h("strong", name(it.name)), h("p.sub", rhythm(it))], "name"],
  ["Starts", starts],
  ["Next", coming],
  ["Last", lastOutcome],
  ["Actions", (it) => h("div.actions", trigger(it), pauseOrResume(it)), "buttons"],
];

const nothing = () =>
  empty("schedules", "No schedules yet", "A schedule publishes an event or submits a run at fixed times:", [
    "PUT",
    "schedules/nightly",
    { cron: "0 3 * * *", run: { tasks: { report: { to: "writer" } } } },
  ]);

export default {
  title: () => "Schedules",
  about: "Events and runs at fixed times. Slots are shown in your browser's time zone.",
  load: ({ page }) => get("schedules", { cursor: cursorOf(page), limit: PAGE_ITEMS }, { event: 3, run: 3 }),
  render: ({ schedules, cursor }) =>
    h("div.card", schedules.length ? table(schedules, (it) => it.name, COLUMNS) : nothingHere(nothing), pager(cursor)),
};
