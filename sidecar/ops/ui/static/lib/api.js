// Calls to this sidecar's API.
import { parse } from "./json.js";
import { problemOf, unanswered } from "./problems.js";

export { Problem } from "./problems.js";

const TOKEN_KEY = "sidecar.token";
const MOST_IN_PAGE = 500;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

// Also what is special only to a shell, since paths are shown in commands to copy.
const encode = (name) => encodeURIComponent(name).replace(/[!'()*]/g, (it) => `%${it.charCodeAt(0).toString(16)}`);

/** A template tag that percent-encodes names. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encode));

/** A list repeats its parameter. */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((it) => [name, it]));
  const text = new URLSearchParams(pairs.filter(([, it]) => it != null && it !== "")).toString();
  return text && `?${text}`;
}

export const address = (route) => new URL(`v1/${route}`, location.href).href;

export async function request(route, { headers, ...options } = {}) {
  const sent = token.get();
  const init = { cache: "no-store", headers: { ...headers, ...(sent && { Authorization: `Bearer ${sent}` }) } };
  const response = await fetch(address(route), { ...init, ...options }).catch(() => {
    throw unanswered(options.method);
  });
  if (response.ok) return response;
  const fields = await response.json().catch(() => null);
  if (!fields?.code || !fields.detail) throw unanswered(options.method, response.status);
  if (fields.code === "unauthorized" && sent === token.get()) dispatchEvent(new Event("locked"));
  throw problemOf(fields);
}

async function read(route, options = {}) {
  return (await request(route, options)).text().catch(() => {
    throw unanswered(options.method);
  });
}

export async function get(route, query = {}, opaque = null) {
  return parse(await read(route + queryString(query)), opaque);
}

/** Every item of a list, through all its pages. */
export async function getAll(list, query = {}) {
  let [items, page] = [[], null];
  do {
    page = await get(list, { ...query, cursor: page?.cursor, limit: MOST_IN_PAGE });
    items.push(...page[list]);
  } while (page.cursor);
  return items;
}

/** Returns the reply. A `body` that is a string is JSON text already, and keeps every digit. */
export async function send(method, route, body, headers) {
  const json = typeof body === "string" ? body : body && JSON.stringify(body);
  const text = await read(route, { method, headers, body: json });
  return text ? JSON.parse(text) : null;
}

/** For `.catch()`: something that has gone is null. */
export function absent(problem) {
  if (problem.code !== "not_found") throw problem;
  return null;
}
