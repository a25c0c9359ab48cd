// Budgets, with what is left of each dimension, and why they are paused.
import { get, path, queryString, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, duration, number } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { now } from "../lib/time.js";
import { action } from "../parts/actions.js";
import { ago, badge, card, empty, facts, muted, naming } from "../parts/basics.js";
import { meter } from "../parts/charts.js";
import { PAGE_ITEMS, nothingHere, pager } from "../parts/lists.js";

const LOW_SHARE = 0.2;

function dimension(name, { rate, per, burst }, left) {
  const most = burst ?? rate;
  return h(
    "div.dimension",
    { key: name },
    h(
      "div.heading",
      h("strong", name),
      h("span", { class: left <= 0 && "error" }, `${number(left)} of ${number(most)} left`),
    ),
    meter(left / most, left / most < LOW_SHARE ? "warn" : "accent"),
    muted(`Refills by ${number(rate)} every ${duration(per)}`),
  );
}

function cause({ reason, agent, provider, until }) {
  const [label, text] =
    reason === "rate_limited"
      ? ["Paused by a 429", `${provider} refused a call of ${agent}`]
      : ["Paused on request", `By ${agent}`];
  return [label, `${text}. Until ${clock(until)}.`];
}

/** Pairs of a name and a text. An older sidecar does not record why it pauses. */
function causes({ paused_by, paused_until }) {
  const isExplained = paused_by.some((it) => it.until === paused_until);
  const unknown = ["Paused", `An older sidecar did not record why. Until ${clock(paused_until)}.`];
  return [...paused_by.map(cause), ...(isExplained ? [] : [unknown])];
}

const isRateLimited = ({ paused_by }) => paused_by.some((it) => it.reason === "rate_limited");
const inLine = ({ waiting }) => ["In line", waiting ? `${number(waiting)} waiting` : "nobody"];

function resume(it) {
  const warning = isRateLimited(it) ? " The provider has asked for this pause, and may refuse their calls again." : "";
  return action("Resume", {
    question: {
      title: naming`Resume ${it.name}?`,
      text: `Agents can take from it at once.${warning}`,
      facts: [...causes(it), inLine(it)],
    },
    run: () => send("POST", path`budgets/${it.name}/resume` + queryString({ if_pause_id: it.pause_id })),
    done: `${it.name} is active.`,
    right: ["resumeBudget", it.name],
  });
}

function budget(it) {
  // The server gives `paused_until` only while the pause runs, so no clock here decides that.
  const end = Date.parse(it.paused_until) > now() ? ago(it.paused_until) : "now";
  const pause = it.paused_until ? [["Resumes", end], ...causes(it)] : [];
  const dimensions = Object.entries(it.limits).map(([name, limit]) => dimension(name, limit, it.remaining[name]));
  const badges = [
    isRateLimited(it) && badge("rate limited", "bad"),
    (!isRateLimited(it) || it.paused_by.length > 1) && badge("paused"),
  ];
  const body = h("div.padded", dimensions, facts([inLine(it), ...pause]));
  return card(it.name, body, it.paused_until && [badges, resume(it)]);
}

const nothing = () =>
  empty("budgets", "No budgets yet", "A budget is a rate limit that all agents share:", [
    "PUT",
    "budgets/llm",
    { limits: { requests: { rate: 500, per: "1m" } } },
  ]);

export default {
  title: () => "Budgets",
  about: "Rate limits that the whole namespace shares.",
  load: ({ page }) => get("budgets", { cursor: cursorOf(page), limit: PAGE_ITEMS }),
  staleAt: ({ budgets }) => Math.min(...budgets.flatMap((it) => (it.paused_until ? Date.parse(it.paused_until) : []))),
  render: ({ budgets, cursor }) => [
    budgets.length ? h("div.thirds", { steady: true }, budgets.map(budget)) : h("div.card", nothingHere(nothing)),
    pager(cursor),
  ],
};
