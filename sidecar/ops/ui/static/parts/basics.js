// Small pieces that most views use.
import { address, token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { relative, shorten, words } from "../lib/format.js";
import { indent } from "../lib/json.js";
import { link } from "../lib/route.js";
import { icon } from "./icons.js";

const PREVIEW_CHARACTERS = 80;
const TONES = {
  good: ["done", "succeeded", "live", "active", "acked", "granted", "recovered"],
  busy: ["running", "open", "dispatched"],
  warn: ["ready", "stalled", "paused", "overdue", "draining", "nacked", "expired", "saturated", "opened", "unknown"],
  bad: ["failed", "dead", "timed_out", "broken", "poll_failed"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "quiet";
export const badge = (state, tone = toneOf(state)) => h("span.badge", { class: tone }, words(state));
export const muted = (...text) => h("span.muted", text);
export const ago = (time) => (time ? h("time", { datetime: time, title: time }, relative(time)) : "–");

export const runLink = (id, task) => id && h("a", { href: link("run", { id, task }) }, id);
export const taskLink = (id, task) => task && h("a", { href: link("run", { id, task }) }, task);
export const agentLink = (agent) => agent && h("a", { href: link("audit", { agent }) }, agent);
export const subscriptionLink = (name) => name && h("a", { href: link("subscription", { name }) }, name);
export const joined = (items) => items.map((it, index) => [index > 0 && ", ", it]);

export function card(title, body, tools) {
  const head = h("div.card-head", h("h2", title), h("div.actions", tools));
  return h("section.card", { key: title, "aria-label": title }, head, body);
}

export function notice(tone, title, text, actions) {
  const message = h("div.message", h("strong", title), h("p", text));
  return h(
    "div.notice",
    { class: tone, role: "alert" },
    icon(tone === "good" ? "done" : "dead"),
    message,
    h("div.actions", actions),
  );
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

export function tile(label, value, href, tone) {
  return h(href ? "a.tile" : "div.tile", { href, class: tone }, h("span", label), h("strong", value));
}

export const code = (text) => h("pre.code", { tabindex: 0 }, text);

/** JSON text. Unless it is short, it is folded. */
export function json(text, label) {
  if (text == null) return null;
  if (!label && text.length <= PREVIEW_CHARACTERS) return h("code", text);
  return h("details.json", h("summary", label ?? h("code", shorten(text, PREVIEW_CHARACTERS))), jsonBlock(text));
}

// The page is described anew every second, and a value may be 512 KiB.
const indented = new Map();

export function jsonBlock(text) {
  if (indented.size > 200) indented.clear();
  if (!indented.has(text)) indented.set(text, indent(text));
  return code(indented.get(text));
}

/** `calls` are commands to try: `[method, route, body]`. */
export function empty(iconName, title, text, ...calls) {
  const authorization = token.get() ? ' -H "Authorization: Bearer $SIDECAR_API_TOKEN"' : "";
  const curl = ([method, route, body]) =>
    `curl -X ${method} ${address(route)}${authorization}${body ? ` \\\n  -d '${JSON.stringify(body)}'` : ""}`;
  const commands = calls.length > 0 && code(calls.map(curl).join("\n"));
  return h("div.empty", icon(iconName), h("p.lead", title), h("p.muted", text), commands);
}
