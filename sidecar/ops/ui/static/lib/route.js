// What is shown is all in the address, as `#/view?name=value`, so that any of it can be linked to.
import { queryString } from "./api.js";

export function here() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const given = new URLSearchParams(query);
  // `label` alone may be repeated, and so is a list.
  const labels = given.has("label") && { label: [...new Set(given.getAll("label"))] };
  return { view: view || "fleet", params: { ...Object.fromEntries(given), ...labels } };
}

export const link = (view, params = {}) => `#/${view}${queryString(params)}`;

/** This view with some parameters changed; null removes one. */
export function linkWith(changes) {
  const { view, params } = here();
  return link(view, { ...params, ...changes });
}

/** The parameters that narrow a list: all but its page, its order, and those in the title, which say whose it is. */
export function filtersOf(view, params) {
  const isInTitle = (name) => view.title({ ...params, [name]: undefined }) !== view.title(params);
  const narrows = (name) => !["page", "sort"].includes(name) && !isInTitle(name);
  return Object.entries(params).filter(([name, value]) => value && narrows(name));
}

/** What the data on the screen was loaded with, which lags behind the address. */
export const shown = { page: null, filters: [] };

/** A list's `page` parameter has the cursors of all pages so far, so that it can go back too. */
export const cursorOf = (page) => page?.split(",").at(-1);
