// A view has `title(params)`, `load(params, earlierData)` and `render(data, params)`,
// and may have `about`, `parent`, `actions(data, params)` and `staleAt(data)`: the server's time, in milliseconds,
// at which the clock alone changes its data.
import { empty } from "../parts/basics.js";
import approvals from "./approvals.js";
import audit from "./audit.js";
import budgets from "./budgets.js";
import cost from "./cost/page.js";
import dead from "./dead/page.js";
import fleet from "./fleet/page.js";
import jobs from "./jobs.js";
import key from "./key.js";
import leases, { lease } from "./leases.js";
import regions from "./regions.js";
import run from "./run/page.js";
import runs from "./runs.js";
import schedules from "./schedules.js";
import space from "./space.js";
import state from "./state.js";
import subscription from "./subscription.js";
import subscriptions from "./subscriptions.js";
import suspended from "./suspended.js";

export const MENU = [
  ["Work", { fleet, runs, approvals, suspended, schedules }],
  ["Queues", { subscriptions, dead, regions }],
  ["Resources", { leases, budgets, cost, jobs }],
  ["Records", { state, audit }],
];

const VIEWS = new Map([...MENU.map(([, it]) => it), { run, subscription, lease, space, key }].flatMap(Object.entries));

const missing = {
  title: () => "No such page",
  load: async () => ({}),
  render: () => empty("dead", "This address leads nowhere", "Choose a view from the menu."),
};

export const viewNamed = (name) => VIEWS.get(name) ?? missing;
