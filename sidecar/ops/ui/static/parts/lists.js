// Tables, with their filters and pages. Both are links, and so part of the address.
import { h } from "../lib/dom.js";
import { here, linkWith } from "../lib/route.js";

export const PAGE_ITEMS = 50;

/** A column is `[heading, cell(row), class]`. */
export function table(rows, keyOf, columns) {
  const heading = ([name, , style]) => h("th", { scope: "col", class: style }, h("span", name));
  const line = (row) => columns.map(([, cell, style]) => h("td", { class: style }, cell(row) ?? "–"));
  const body = h(
    "tbody",
    rows.map((row) => h("tr", { key: keyOf(row) }, line(row))),
  );
  return h("div.scroll", h("table", h("thead", h("tr", columns.map(heading))), body));
}

/** For a list that the API pages, given the cursor of its next page. */
export function pager(cursor) {
  const cursors = here().params.page?.split(",") ?? [];
  const to = (list) => linkWith({ page: list.join(",") });
  const previous = cursors.length > 0 && to(cursors.slice(0, -1));
  return steps(`Page ${cursors.length + 1}`, previous, cursor && to([...cursors, cursor]));
}

export function steps(position, previous, next, labels = ["Previous", "Next"]) {
  if (!previous && !next) return null;
  const step = (label, href) =>
    h("a.button", { key: label, href: href || null, "aria-disabled": !href && "true" }, label);
  return h("div.pager", h("span.muted", position), step(labels[0], previous), step(labels[1], next));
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

/** Text fields that set parameters. `fields` has the label of each. */
export function search(fields, verb = "Filter", target = (values) => linkWith({ ...values, page: null })) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = target(Object.fromEntries(new FormData(event.target)));
  }
  const field = ([name, label]) =>
    h("input", { name, type: "search", placeholder: label, "aria-label": label, value: here().params[name] });
  return h("form.search", { onsubmit }, Object.entries(fields).map(field), h("button.button", verb));
}
