// Tables, with their filters and pages. Both are links, and so part of the address.
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { here, linkWith, shown } from "../lib/route.js";
import { empty } from "./basics.js";

export const PAGE_ITEMS = 50;

/** A column is `[heading, cell(row), class]`. Rows keep their places while the table is in use. */
export function table(rows, keyOf, columns, steady = true) {
  const heading = ([name, , style]) => h("th", { scope: "col", class: style }, h("span", name));
  const cell = (row, [name, content, style]) =>
    h("td", { class: style, "data-heading": typeof name === "string" && name }, content(row) ?? "–");
  const line = (row) => columns.map((column) => cell(row, column));
  const body = h(
    "tbody",
    { steady },
    rows.map((row) => h("tr", { key: keyOf(row) }, line(row))),
  );
  return h("div.scroll", h("table", h("thead", h("tr", columns.map(heading))), body));
}

/** For an empty list. `usual` says that there is nothing at all, which only the unfiltered first page can know. */
export function nothingHere(usual) {
  const wayOut = (label, changes) => h("a.button", { href: linkWith(changes) }, label);
  if (shown.page) {
    const text = "It is past the end of the list. Earlier pages may have more.";
    return empty("skipped", "Nothing is left on this page", [text, wayOut("Go to the first page", { page: null })]);
  }
  if (shown.filters.length === 0) return typeof usual === "function" ? usual() : usual;
  const text = shown.filters.map(([name, value]) => `${words(name)}: ${value}`).join(" · ");
  const cleared = Object.fromEntries(shown.filters.map(([name]) => [name, null]));
  return empty("skipped", "Nothing matches this filter", [text, wayOut("Clear the filter", cleared)]);
}

/** For a list that the API pages, given the cursor of its next page. */
export function pager(cursor) {
  const cursors = here().params.page?.split(",") ?? [];
  const to = (list) => linkWith({ page: list.join(",") });
  const previous = cursors.length > 0 && to(cursors.slice(0, -1));
  return steps(`Page ${cursors.length + 1}`, previous, cursor && to([...cursors, cursor]));
}

export const pageLink = (label, href) =>
  h("a.button", { key: label, href: href || null, "aria-disabled": !href && "true" }, label);

export function steps(position, previous, next, labels = ["Previous", "Next"]) {
  if (!previous && !next) return null;
  return h("div.pager", h("span.muted", position), pageLink(labels[0], previous), pageLink(labels[1], next));
}

/** Links that set one parameter. An option is `[value, label]`. */
export function choices(label, name, options, usual = "", resets = { page: null }) {
  const current = here().params[name] ?? usual;
  const option = ([value, text]) =>
    h(
      "a",
      { key: value, href: linkWith({ [name]: value, ...resets }), "aria-current": value === current && "true" },
      text,
    );
  return h("div.choices", { role: "group", "aria-label": label }, options.map(option));
}

/** Text fields that set parameters. `fields` has the label of each, or `{label, ...attributes}`. */
export function search(fields, verb = "Filter", target = (values) => linkWith({ ...values, page: null })) {
  function onsubmit(event) {
    event.preventDefault();
    for (const input of event.target.querySelectorAll("input")) input.value = input.value.trim();
    location.hash = target(Object.fromEntries(new FormData(event.target)), event.target);
  }
  function field([name, given]) {
    const { label, ...more } = typeof given === "string" ? { label: given } : given;
    const value = here().params[name];
    return h("input", { name, type: "search", placeholder: label, "aria-label": label, value, ...more });
  }
  return h("form.search", { onsubmit }, Object.entries(fields).map(field), h("button.button", verb));
}
