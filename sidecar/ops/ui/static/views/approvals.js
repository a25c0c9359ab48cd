// Manual tasks that wait for a person.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { elapsed } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { empty, joined, json, runLink, taskLink } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, table } from "../parts/lists.js";
import { resolveActions, showRejection } from "./run/resolve.js";

const MOST_NEEDS = 5;

function needs({ run, needs: names }) {
  const links = names.slice(0, MOST_NEEDS).map((name) => taskLink(run, name));
  return names.length ? [joined(links), names.length > MOST_NEEDS && " and more"] : null;
}

function data({ data: text, last_rejection: rejection }) {
  return rejection ? [json(text), h("p.sub", "Rejected before: ", showRejection(rejection))] : json(text);
}

const COLUMNS = [
  ["Task", (it) => h("strong", taskLink(it.run, it.task)), "name"],
  ["Run", (it) => runLink(it.run), "name"],
  ["Follows", needs],
  ["Data", data],
  ["Waiting", (it) => elapsed(it.ready_at), "number"],
  ["Actions", (it) => h("div.actions", resolveActions({ ...it, name: it.task, manual: true })), "buttons"],
];

const nothing = () =>
  empty("approvals", "Nothing waits for approval", "A manual task appears here once its needs are done. Try one:", [
    "POST",
    "runs",
    { tasks: { approve: { manual: true, data: "Send the offer?" } } },
  ]);

export default {
  title: () => "Approvals",
  about: "Manual tasks that wait for a person, longest waiting first.",
  load: ({ page }) => get("approvals", { cursor: cursorOf(page), limit: PAGE_ITEMS }, { data: 3 }),
  render: ({ approvals, cursor }) =>
    h(
      "div.card",
      approvals.length ? table(approvals, (it) => it.version, COLUMNS) : nothingHere(nothing),
      pager(cursor),
    ),
};
