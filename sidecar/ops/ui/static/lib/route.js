// What is shown is all in the address, as `#/view?name=value`, so that any of it can be linked to.
import { queryString } from "./api.js";

export function here() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view: view || "fleet", params: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (view, params = {}) => `#/${view}${queryString(params)}`;

/** This view with some parameters changed; null removes one. */
export function linkWith(changes) {
  const { view, params } = here();
  return link(view, { ...params, ...changes });
}

/** A list's `page` parameter has the cursors of all pages so far, so that it can go back too. */
export const cursorOf = (page) => page?.split(",").at(-1);
