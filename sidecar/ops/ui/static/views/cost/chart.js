// Spending as a column for each day, in which the costliest groups have their own colours.
import { h } from "../../lib/dom.js";
import { dollars, number, sum } from "../../lib/format.js";
import { name } from "../../parts/basics.js";
import { percent } from "../../parts/charts.js";

const [COLOURS, LEGEND_CHARACTERS] = [6, 28];
const dates = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
const dateOf = ({ day }) => dates.format(new Date(day));

export const colourOf = (rank) => (rank < COLOURS ? `series-${rank}` : "series-rest");

/** A round amount that is at least `peak`, and has a round half. */
function topFor(peak) {
  const unit = 10 ** Math.floor(Math.log10(peak || 1));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((it) => it * unit >= peak);
}

function seriesOf({ by, days, groups }) {
  const series = groups.slice(0, COLOURS).map(({ name, rows }) => ({
    label: name ?? `No ${by}`,
    amounts: days.map(({ day }) => rows.find((it) => it.day === day)?.usd ?? 0),
  }));
  if (groups.length <= COLOURS) return series;
  const amounts = days.map(({ usd }, at) => usd - sum(series.map((it) => it.amounts[at])));
  return [...series, { label: `${number(groups.length - COLOURS)} more`, amounts }];
}

export function spendingChart(spending) {
  const { days } = spending;
  const [series, peak] = [seriesOf(spending), Math.max(...days.map((it) => it.usd))];
  const top = topFor(peak);
  function column(day, at) {
    // Less than the smallest unit is what rounding has left of the rest.
    const parts = series.map((it, rank) => ({ ...it, rank, usd: it.amounts[at] })).filter((it) => it.usd > 5e-10);
    const lines = [`${dateOf(day)}: ${dollars(day.usd)}`, ...parts.map((it) => `${it.label}: ${dollars(it.usd)}`)];
    const part = ({ rank, usd }) => h("span", { key: rank, class: colourOf(rank), "--size": percent(usd / top) });
    const isDated = (days.length - 1 - at) % Math.ceil(days.length / 5) === 0;
    return h("div.column", { key: day.day, title: lines.join("\n") }, parts.map(part), isDated && h("time", dateOf(day)));
  }
  const label = `Spending by day since ${dateOf(days[0])}: at most ${dollars(peak)}, today ${dollars(days.at(-1).usd)}`;
  const levels = [top, top / 2, 0].map((it) => h("span", Number.isInteger(it) ? `$${number(it)}` : dollars(it)));
  const entry = ({ label }, rank) =>
    h("span", h("i.swatch", { class: colourOf(rank) }), h("span", name(label, LEGEND_CHARACTERS)));
  return h(
    "div.axes.daily",
    h("div.levels", levels),
    h("div.columns", { role: "img", "aria-label": label }, days.map(column)),
    h("div.legend", series.map(entry)),
  );
}
