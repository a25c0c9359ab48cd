// Dead letters, with their errors.
import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { cursorOf } from "../lib/route.js";
import { action } from "../parts/actions.js";
import { ago, code, empty, json, muted, runLink, subscriptionLink } from "../parts/basics.js";
import { pager, search } from "../parts/lists.js";

const LETTERS = 20;

async function load({ subscription, page }) {
  const { dead, cursor } = await get("dead", { subscription, cursor: cursorOf(page), limit: LETTERS }, { event: 3 });
  return { letters: dead.map((it) => ({ ...it, head: JSON.parse(it.event) ?? {} })), cursor };
}

function letter({ id, subscription, event, head, attempts, error, died_at }) {
  const question = {
    title: "Drop this dead letter?",
    text: "Its event is not dispatched again. This cannot be undone.",
  };
  const origin = head.run && [" · run ", runLink(head.run, head.task)];
  return h(
    "article.letter",
    { key: id },
    h(
      "div.heading",
      h(
        "div.titles",
        h("h2", head.task ?? head.type ?? "Not an event"),
        muted(subscriptionLink(subscription), origin, ` · ${count(attempts, "attempt")} · `, ago(died_at)),
      ),
      h(
        "div.actions",
        action("Retry", {
          run: () => send("POST", path`dead/${id}/retry`),
          done: "It is queued again.",
          style: "primary",
        }),
        action("Drop", {
          run: () => send("DELETE", path`dead/${id}`),
          done: "It is dropped.",
          style: "danger",
          question,
        }),
      ),
    ),
    h("div.failure", code(error || "The agent gave no error.")),
    json(event, "Event"),
  );
}

function retryAll(subscription) {
  return action("Retry all", {
    question: {
      title: `Retry all of ${subscription}?`,
      text: "Each of its dead letters is queued again, from attempt 1.",
    },
    run: () => send("POST", "dead/retry", { subscription }),
    done: "They are queued again.",
    style: "primary",
  });
}

export default {
  title: () => "Dead letters",
  about: "Events that their agents gave up on, oldest first. They are kept until retried or dropped.",
  load,
  render: ({ letters, cursor }, { subscription }) =>
    h(
      "div.card",
      h(
        "div.card-head",
        search({ subscription: "Subscription" }),
        subscription && letters.length > 0 && retryAll(subscription),
      ),
      letters.length
        ? letters.map(letter)
        : empty("done", "No dead letters", "An event lands here after its last attempt, or after a nack like this:", [
            "POST",
            "deliveries/$ID/nack",
            { outcome: "dead", error: "Why it cannot be done" },
          ]),
      pager(cursor),
    ),
};
