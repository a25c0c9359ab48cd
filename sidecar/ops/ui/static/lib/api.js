// Calls to this sidecar's API.
import { parse } from "./json.js";

const TOKEN_KEY = "sidecar.token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

export class Problem extends Error {
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

// Also what is special only to a shell, since paths are shown in commands to copy.
const encode = (name) => encodeURIComponent(name).replace(/[!'()*]/g, (it) => `%${it.charCodeAt(0).toString(16)}`);

/** A template tag that percent-encodes names. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encode));

export function queryString(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, it]) => it != null && it !== "")).toString();
  return text && `?${text}`;
}

export const address = (route) => new URL(`v1/${route}`, location.href).href;

export async function request(route, options = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(address(route), { cache: "no-store", headers, ...options }).catch(() => {
    throw new Problem("unreachable", "The sidecar does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.code ?? "failed", problem.detail ?? `The answer was ${response.status}.`);
}

export async function get(route, query = {}, opaque = null) {
  return parse(await (await request(route + queryString(query))).text(), opaque);
}

export async function send(method, route, body) {
  await (await request(route, { method, body: body && JSON.stringify(body) })).arrayBuffer();
}

/** For `.catch()`: something that has gone is null. */
export function absent(problem) {
  if (problem.code !== "not_found") throw problem;
  return null;
}
