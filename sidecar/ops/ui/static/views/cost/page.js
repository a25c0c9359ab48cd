// What has been spent, on what, what replay has saved, and how near each cap is.
import { get, getAll, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, dollars, number } from "../../lib/format.js";
import { link, linkWith } from "../../lib/route.js";
import {
  ago,
  badge,
  card,
  empty,
  muted,
  name,
  notice,
  runLink,
  subscriptionLink,
  tenantLink,
  tile,
} from "../../parts/basics.js";
import { NEAR_SHARE, capMeter, capOfRun, capOfTenant, raiseAction, shareOf } from "../../parts/caps.js";
import { meter } from "../../parts/charts.js";
import { choices, search, steps, table } from "../../parts/lists.js";
import { colourOf, spendingChart } from "./chart.js";
import { loadSpending } from "./spending.js";

const ROWS = 10;
const KEYS = { tenant: "Tenant", model: "Model", subscription: "Subscription", provider: "Provider" };
const [LENGTHS, USUAL_LENGTH] = [["7", "30", "90"], "30"];
const FIRST_PAGES = { from: null, caps: null };
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const shares = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });

const usualKey = ({ tenant }) => (tenant ? "model" : "tenant");

/** Those that have been reached come first, and then the nearest. */
async function loadCaps(tenant) {
  const [tenants, runs] = await Promise.all([
    tenant ? get(path`tenants/${tenant}`).then((it) => [it]) : getAll("tenants"),
    getAll("runs", { has_cap: true, tenant }),
  ]);
  const caps = [...tenants.filter((it) => it.name !== "*").map(capOfTenant), ...runs.map(capOfRun)].filter(Boolean);
  return caps.sort((one, other) => other.capped - one.capped || shareOf(other) - shareOf(one));
}

async function load(params) {
  const by = Object.hasOwn(KEYS, params.by) ? params.by : usualKey(params);
  const length = Number(LENGTHS.includes(params.days) ? params.days : USUAL_LENGTH);
  const [spending, caps] = await Promise.all([
    loadSpending(by, length, params.tenant),
    loadCaps(params.tenant),
  ]);
  return { spending, caps };
}

/** A table of the rows from the position in the parameter `field`. */
function paged(rows, params, field, keyOf, columns) {
  const first = Math.max(0, Math.min(Number.parseInt(params[field]) || 0, rows.length - 1));
  const shown = rows.slice(first, first + ROWS);
  const previous = first > 0 && linkWith({ [field]: Math.max(0, first - ROWS) });
  const next = first + ROWS < rows.length && linkWith({ [field]: first + ROWS });
  const position = `${number(first + 1)} to ${number(first + shown.length)} of ${number(rows.length)}`;
  return [table(shown, keyOf, columns), steps(position, previous, next)];
}

function breakdown({ by, groups, total }, params) {
  const show = { tenant: tenantLink, subscription: subscriptionLink }[by] ?? ((it) => h("span", name(it)));
  const swatch = (it) => h("i.swatch", { class: colourOf(groups.indexOf(it)) });
  const share = (it) => it.usd / (total.usd || 1);
  const unpriced = (it) => it.unpriced_calls > 0 && h("p.sub", `${number(it.unpriced_calls)} unpriced`);
  return paged(groups, params, "from", (it) => it.name ?? "", [
    [KEYS[by], (it) => h("div.keyed", swatch(it), it.name ? show(it.name) : muted(`No ${by}`)), "name wide"],
    ["Share", (it) => h("div.beside", meter(share(it), colourOf(groups.indexOf(it))), muted(shares.format(share(it))))],
    ["Spent", (it) => h("strong", dollars(it.usd)), "number"],
    ["Calls", (it) => [number(it.calls), unpriced(it)], "number"],
    ["Tokens in", (it) => compact.format(it.input_tokens), "number minor"],
    ["Tokens out", (it) => compact.format(it.output_tokens), "number minor"],
    ["Saved by replay", (it) => (it.replayed_calls ? dollars(it.saved_usd) : null), "number"],
  ]);
}

const stateOf = (it) => (it.capped ? badge("capped") : shareOf(it) >= NEAR_SHARE ? badge("near", "warn") : "");

const CAP_COLUMNS = [
  ["Cap of", (it) => [(it.kind === "run" ? runLink : tenantLink)(it.name), h("p.sub", it.kind)], "name wide"],
  ["Spent", capMeter],
  ["State", stateOf],
  ["Starts anew", (it) => (it.endsAt ? ago(it.endsAt) : "")],
  ["Actions", (it) => h("div.actions", raiseAction(it)), "buttons"],
];

function capsCard(caps, params) {
  const rows = paged(caps, params, "caps", (it) => `${it.kind} ${it.name}`, CAP_COLUMNS);
  return card("Caps", rows, muted("Of tenants and running runs, nearest first"));
}

function cappedNotice(caps) {
  const capped = Object.entries(Object.groupBy(caps.filter((it) => it.capped), (it) => it.kind));
  const who = capped.map(([kind, all]) => count(all.length, kind)).join(" and ");
  const onclick = () => document.querySelector("[aria-label=Caps]").scrollIntoView();
  const button = h("button.button", { onclick }, "Show the caps");
  return who && notice("warn", `Capped: ${who}`, "Capped work waits, and goes on once its cap is raised.", button);
}

// A tile has room for nine characters.
const rounded = (usd) => (usd < 10_000 ? dollars(usd) : `$${number(Math.round(usd))}`);

function tiles({ total, days }) {
  return h(
    "div.tiles",
    tile(`Spent in ${days.length} days`, rounded(total.usd)),
    tile("Today", rounded(days.at(-1).usd)),
    tile("Model calls", number(total.calls)),
    tile("Replayed calls", number(total.replayed_calls)),
    tile("Saved by replay", rounded(total.saved_usd), null, total.saved_usd > 0 && "good"),
    total.unpriced_calls > 0 && tile("Calls with no price", number(total.unpriced_calls), null, "warn"),
  );
}

const nothing = (days) =>
  empty("cost", `Nothing was spent in ${days.length} days`, "Model calls are priced as they pass through the proxy:", [
    "POST",
    "proxy/openai/v1/responses",
    { model: "gpt-5-mini", input: "Hello" },
  ]);

function render({ spending, caps }, params) {
  const keys = Object.entries(KEYS).filter(([key]) => key !== "tenant" || !params.tenant);
  const tools = [
    choices("Group by", "by", keys, usualKey(params), { from: null }),
    !params.tenant && search({ tenant: "Tenant" }, "Show", ({ tenant }) => linkWith({ tenant, by: null, ...FIRST_PAGES })),
  ];
  const body = spending.groups.length ? [spendingChart(spending), breakdown(spending, params)] : nothing(spending.days);
  return [
    cappedNotice(caps),
    tiles(spending),
    card("Spending by day", body, tools),
    caps.length > 0 && capsCard(caps, params),
  ];
}

export default {
  title: ({ tenant }) => (tenant ? `Cost of ${tenant}` : "Cost"),
  about: "US dollars at list prices, which are not an invoice. Days are in UTC.",
  load,
  actions: (_, { tenant, days }) => [
    tenant && h("a.button", { href: link("cost", { days }) }, "All tenants"),
    tenant && h("a.button", { href: link("runs", { tenant }) }, "Its runs"),
    choices("Period", "days", LENGTHS.map((it) => [it, `${it} days`]), USUAL_LENGTH, { from: null }),
  ],
  render,
};
