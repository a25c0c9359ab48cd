// Dead letters, beside their groups by error.
import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, gist, number, relative } from "../../lib/format.js";
import { cursorOf, linkWith } from "../../lib/route.js";
import { ago, card, code, empty, joined, json, muted, name, naming, runLink, subscriptionLink } from "../../parts/basics.js";
import { nothingHere, pager, search, steps } from "../../parts/lists.js";
import { cause, errorText, letterActions, retryMany } from "./actions.js";

const [LETTERS, GROUPS, SHORT_ERROR_LINES] = [20, 8, 3];

/** `skip` is how many groups come before those that are shown. */
async function load({ subscription, group, skip, page }) {
  const summary = await get("dead-groups", { subscription, cursor: skip, limit: GROUPS });
  const chosen = summary.groups.find((it) => it.id === group);
  const query = { subscription: chosen?.subscription ?? subscription, group, cursor: cursorOf(page), limit: LETTERS };
  const { dead, cursor } = await get("dead", query, { event: 3 });
  return { summary, letters: dead.map((it) => ({ ...it, head: JSON.parse(it.event) ?? {} })), cursor };
}

function letter(it) {
  const { id, subscription, event, head, attempts, error, died_at } = it;
  const origin = head.run && [" · run ", runLink(head.run, head.task)];
  return h(
    "article.letter",
    { key: id },
    h(
      "div.heading",
      h(
        "div.titles",
        h("h2", name(head.task ?? head.type ?? "Not an event")),
        head.id && h("p", muted("id "), name(head.id), head.subject && [muted(" · subject "), name(head.subject)]),
        muted(subscriptionLink(subscription), origin, ` · ${count(attempts, "attempt")} · `, ago(died_at)),
      ),
      h("div.actions", letterActions(it)),
    ),
    h("div.failure", code(errorText(error))),
    json(event, "Event"),
  );
}

const headline = (error) => (errorText(error).trim().split("\n").length > SHORT_ERROR_LINES ? gist(error) : error);

function examplesOf(group) {
  const what = (it) => (it.task ? naming`${it.task} of ${it.run}` : name(it.event ?? it.id));
  const example = (it) => [what(it), it.subject && muted(" (", name(it.subject), ")")];
  const more = group.count - group.examples.length;
  return [joined(group.examples.map(example)), more > 0 && muted(` and ${number(more)} more`)];
}

function groupItem(group, isChosen) {
  const { id, subscription, through, error, varies, first_died_at, last_died_at } = group;
  const isSpread = relative(first_died_at) !== relative(last_died_at);
  const period = [ago(first_died_at), isSpread && [" to ", ago(last_died_at)]];
  const facts = [
    ["Died", period],
    ["Events", examplesOf(group)],
    [varies ? "Errors such as" : "Error", cause(error)],
  ];
  const show = { href: linkWith({ group: id, page: null }), "aria-current": isChosen && "true" };
  return h(
    "article.letter",
    { key: id, class: isChosen && "chosen" },
    h(
      "div.heading",
      h(
        "div.titles",
        h("h2", h("a", show, count(group.count, "letter"))),
        muted(subscriptionLink(subscription), " · ", period),
      ),
      h("div.actions", retryMany("Retry group", { subscription, group: id, through }, group.count, facts)),
    ),
    h("div", cause(headline(error)), varies && h("p.sub", "Ids or numbers differ between their errors.")),
    h("p.sub", examplesOf(group)),
  );
}

function groupCard({ groups, cursor, total, letters, grouped }, { group, skip }) {
  const first = Number(skip ?? 0);
  const previous = first > 0 && linkWith({ skip: Math.max(0, Math.min(first, total) - GROUPS) || null });
  const position = groups.length ? `${first + 1} to ${first + groups.length} of ${number(total)}` : "Past the end";
  const scope = grouped < letters ? `the oldest ${number(grouped)} of ${number(letters)}` : count(letters, "letter");
  const items = groups.map((it) => groupItem(it, it.id === group));
  return card(
    "By error",
    [
      h("div", { steady: true }, items),
      steps(position, previous, cursor && linkWith({ skip: cursor }), ["Larger groups", "Smaller groups"]),
    ],
    muted(`${count(total, "group")} in ${scope}`),
  );
}

function retryAll(subscription, { groups, total, letters, through }) {
  const line = (it) => h("div.beside", number(it.count), cause(headline(it.error)));
  const facts = [[total > 1 ? `Among ${number(total)} errors` : "Error", groups.slice(0, 3).map(line)]];
  return retryMany("Retry all", { subscription, through }, letters, facts);
}

const nothing = () =>
  empty("done", "No dead letters", "An event lands here after its last attempt, or after a nack like this:", [
    "POST",
    "deliveries/$ID/nack",
    { outcome: "dead", error: "Why it cannot be done" },
  ]);

function render({ summary, letters, cursor }, params) {
  const list = [letters.length ? h("div", { steady: true }, letters.map(letter)) : nothingHere(nothing), pager(cursor)];
  if (summary.letters === 0) return h("div.card", list);
  const showAll = params.group && h("a", { href: linkWith({ group: null, page: null }) }, "Show every group");
  const title = params.group ? "Letters of one group" : "Letters";
  return h("div.letters", groupCard(summary, params), card(title, list, showAll));
}

export default {
  title: () => "Dead letters",
  about: "Events that their agents gave up on, oldest first. They are kept until retried or dropped.",
  load,
  actions: ({ summary }, { subscription, group }) => [
    search({ subscription: "Subscription" }, "Filter", (values) =>
      linkWith({ ...values, group: null, skip: null, page: null }),
    ),
    // Beside one group's letters, "all" would seem to mean those.
    subscription && !group && summary.letters > 0 && retryAll(subscription, summary),
  ],
  render,
};
