// Budgets, with what is left of each dimension.
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, number, relative } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { action } from "../parts/actions.js";
import { badge, card, empty, muted } from "../parts/basics.js";
import { meter } from "../parts/charts.js";
import { PAGE_ITEMS, pager } from "../parts/lists.js";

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

function budget({ name, limits, remaining, waiting, paused_until }) {
  const isPaused = Date.parse(paused_until) > Date.now();
  const dimensions = Object.entries(limits).map(([it, limit]) => dimension(it, limit, remaining[it]));
  return card(name, h("div.padded", dimensions), [
    waiting > 0 && badge(`${number(waiting)} waiting`, "warn"),
    isPaused && badge(`resumes ${relative(paused_until)}`, "warn"),
    isPaused && action("Resume", { run: () => send("POST", path`budgets/${name}/resume`), done: `${name} is active.` }),
  ]);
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
  render: ({ budgets, cursor }) => [
    budgets.length ? h("div.thirds", budgets.map(budget)) : h("div.card", nothing()),
    pager(cursor),
  ],
};
