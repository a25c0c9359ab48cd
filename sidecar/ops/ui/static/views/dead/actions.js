// Retrying and dropping dead letters. An event that dies again is a new letter, whose later id none of these names.
import { path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, number, sum } from "../../lib/format.js";
import { Problem, reworded } from "../../lib/problems.js";
import { action } from "../../parts/actions.js";
import { ago, json, name, prose } from "../../parts/basics.js";

// Few enough that no proxy gives up on the call.
const RETRIED_AT_ONCE = 1000;
const GONE = "It was retried or dropped after you looked, so nothing was done. If it died again, it is listed anew.";

export const errorText = (error) => error || "The agent gave no error.";
export const cause = (error) => h("div.cause", prose(errorText(error)));

export function letterActions({ id, subscription, event: text, head, attempts, error, died_at }) {
  const event = head.task ? `task ${head.task} of ${head.run}` : head.id ? `event ${head.id}` : `letter ${id}`;
  const facts = [
    ["Subscription", subscription],
    ["Event", head.id],
    ["Type", head.type],
    ["Subject", head.subject],
    ["Run", head.run],
    ["Died", [ago(died_at), `, after ${count(attempts, "attempt")}`]],
    ["Error", cause(error)],
    ["Data", json(text, "The whole event")],
  ];
  const ask = (verb, text) => ({ title: [`${verb} `, name(event, 80), "?"], text, facts });
  return [
    action("Retry", {
      right: ["retryDeadLetter", id],
      question: ask("Retry", "It is queued again from attempt 1, for this subscription only."),
      run: () => send("POST", path`dead/${id}/retry`).catch(reworded("not_found", GONE)),
      done: `Queued ${event} again for ${subscription}.`,
      style: "primary",
    }),
    action("Drop", {
      right: ["dropDeadLetter", id],
      question: ask("Drop", "Its event is not dispatched again. This cannot be undone."),
      run: () => send("DELETE", path`dead/${id}`).catch(reworded("not_found", GONE)),
      done: `Dropped ${event} from ${subscription}.`,
      style: "danger",
    }),
  ];
}

function outcome(subscription, seen, { retried, refused }) {
  const gone = seen - retried - sum([...refused.values()]);
  const lines = [
    `Retried ${number(retried)} of ${count(seen, "dead letter")} of ${subscription}.`,
    ...[...refused].map(([reason, amount]) => `${number(amount)} not retried: ${reason}`),
    gone > 0 && `${number(gone)} had been retried or dropped already.`,
  ];
  return { tone: retried >= seen ? "good" : retried ? "warn" : "bad", text: lines.filter(Boolean).join("\n") };
}

/** `which` is the request's `{subscription, group, through}`, and `seen` is how many letters that was on the page. */
export function retryMany(label, which, seen, facts) {
  // Outside `run`, so that a second try from the same dialog goes on where the first one stopped.
  const tally = { retried: 0, refused: new Map(), cursor: null };

  function stopped({ code, message }) {
    throw new Problem(code, tally.retried ? `Stopped after retrying ${number(tally.retried)}. ${message}` : message);
  }

  async function run() {
    do {
      const body = { ...which, cursor: tally.cursor, limit: RETRIED_AT_ONCE };
      const part = await send("POST", "dead/retry", body).catch(stopped);
      for (const it of part.refused) tally.refused.set(it.reason, (tally.refused.get(it.reason) ?? 0) + it.count);
      tally.retried += part.retried;
      tally.cursor = part.cursor;
    } while (tally.cursor);
  }

  return action(label, {
    right: ["retryDeadLetters"],
    question: {
      title: [`Retry ${count(seen, "dead letter")} of `, name(which.subscription), "?"],
      text: "Each is queued again, from attempt 1. Any that have died since this was shown are left alone.",
      facts: [["Subscription", which.subscription], ["Letters", number(seen)], ...facts],
    },
    run,
    done: () => outcome(which.subscription, seen, tally),
  });
}
