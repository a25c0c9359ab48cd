// Caps on cost: how near one is, and the button that raises it. A cap is `{kind, name, usd, spent, capped}`,
// and a tenant's has `per` and `endsAt` too.
import { Problem, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars } from "../lib/format.js";
import { action } from "./actions.js";
import { ago, naming } from "./basics.js";
import { meter } from "./charts.js";

export const NEAR_SHARE = 0.8;

export const capOfRun = ({ id, max_cost, usage, capped }) =>
  max_cost == null ? null : { kind: "run", name: id, usd: max_cost, spent: usage.usd, capped };

export const capOfTenant = ({ name, max_cost, spent, capped, period_ends_at }) =>
  max_cost && { kind: "tenant", name, ...max_cost, spent, capped, endsAt: period_ends_at };

export const shareOf = ({ usd, spent }) => (usd > 0 ? spent / usd : 1);
export const limitOf = ({ usd, per }) => dollars(usd) + (per ? ` a ${per}` : "");
export const spentOf = (cap) => `${dollars(cap.spent)} of ${limitOf(cap)}`;

export function capMeter(cap) {
  const tone = cap.capped ? "bad" : shareOf(cap) >= NEAR_SHARE ? "warn" : "accent";
  return h("div.beside.cap", meter(shareOf(cap), tone), h("span", spentOf(cap)));
}

// A comma is taken only between thousands, since "12,50" may mean twelve and a half.
function parseDollars(typed) {
  const [, amount] = typed.match(/^\$?\s*((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)$/) ?? [];
  if (!amount) throw new Problem("invalid_request", "Give an amount of dollars, such as 12.50.");
  return Number(amount.replaceAll(",", ""));
}

function requireHigher(usd, cap) {
  if (!cap) throw new Problem("conflict", "It has no cap any more.");
  if (usd <= cap.usd) throw new Problem("conflict", `Its cap is ${limitOf(cap)} now. Give a higher one.`);
}

// Each reads the cap again, so as not to lower one that somebody else has raised meanwhile.
async function raiseRun(id, usd) {
  requireHigher(usd, capOfRun(await get(path`runs/${id}`, { tasks: false })));
  return capOfRun(await send("PATCH", path`runs/${id}`, { max_cost: usd }));
}

async function raiseTenant(name, usd) {
  const tenant = await get(path`tenants/${name}`);
  requireHigher(usd, capOfTenant(tenant));
  return capOfTenant(await send("PUT", path`tenants/${name}`, { ...tenant.own, max_cost: { ...tenant.max_cost, usd } }));
}

export function raiseAction(cap, style) {
  const [operation, raise] = cap.kind === "run" ? ["setRunCap", raiseRun] : ["putTenant", raiseTenant];
  const scope = cap.kind === "run" ? "The cap covers the run and its descendants." : "It holds for later periods too.";
  return action("Raise the cap", {
    right: [operation, cap.name],
    style,
    question: {
      title: [`Raise the cap of the ${cap.kind} `, naming`${cap.name}?`],
      text: [cap.capped && "Its work goes on from where it was. ", scope],
      facts: [
        ["Cap", limitOf(cap)],
        ["Spent", dollars(cap.spent)],
        ["Starts anew", cap.endsAt && ago(cap.endsAt)],
      ],
      field: { label: `New cap, in dollars${cap.per ? ` a ${cap.per}` : ""}`, parse: parseDollars },
    },
    run: (usd) => raise(cap.name, usd),
    done: (now) => `The cap of ${cap.name} is ${limitOf(now)}.`,
  });
}
