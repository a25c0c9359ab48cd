// Work that waits for a step, without a worker.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cursorOf } from "../lib/route.js";
import { empty } from "../parts/basics.js";
import { PAGE_ITEMS, nothingHere, pager, search } from "../parts/lists.js";
import { suspendedTable } from "../parts/waits.js";

const nothing = () =>
  empty("suspended", "No work is suspended", "An agent suspends a delivery with a step that waits:", [
    "POST",
    "deliveries/$ID/steps/cool-off",
    { sleep: "1h" },
  ]);

export default {
  title: () => "Suspended",
  about: "Work that waits for a time, an event, a person, a run or a job, and holds no worker.",
  load: ({ subscription, run, page }) =>
    get("suspended", { subscription, run, cursor: cursorOf(page), limit: PAGE_ITEMS }),
  render: ({ suspended, cursor }) =>
    h(
      "div.card",
      h("div.card-head", search({ subscription: "Subscription", run: "Run" })),
      suspended.length ? suspendedTable(suspended, true) : nothingHere(nothing),
      pager(cursor),
    ),
};
