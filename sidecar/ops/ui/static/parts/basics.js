// Small pieces that most views use.
import { address, token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, relative, shorten, words } from "../lib/format.js";
import { indent, readable, textOf } from "../lib/json.js";
import { link } from "../lib/route.js";
import { icon } from "./icons.js";

const [PREVIEW_CHARACTERS, NAME_CHARACTERS] = [80, 40];
export const HEADING_CHARACTERS = 80;
const TONES = {
  good: ["done", "succeeded", "live", "active", "acked", "granted", "recovered", "fired"],
  busy: ["running", "open", "dispatched"],
  warn: ["ready", "stalled", "paused", "overdue", "draining", "nacked", "expired", "saturated", "opened", "unknown"],
  bad: ["failed", "dead", "timed_out", "broken", "poll_failed", "capped"],
  paused: ["suspended"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "quiet";
export const badge = (state, tone = toneOf(state)) => h("span.badge", { class: tone }, words(state));
export const muted = (...text) => h("span.muted", text);
export const note = (text) => h("p.note", muted(text));
export const ago = (time) => (time ? h("time", { datetime: time, title: time }, relative(time)) : "–");

/** A long name loses its middle, since names tend to differ at their ends. It is still whole when copied. */
export function name(text, most = NAME_CHARACTERS) {
  const letters = [...(text ?? "")];
  if (letters.length <= most) return text;
  const kept = Math.floor(most / 2) - 1;
  const part = (from, to) => letters.slice(from, to).join("");
  return h("span.shortened", { title: text }, part(0, kept), h("span.cut", h("span", part(kept, -kept))), part(-kept));
}

/** A template tag for a sentence with names in it. */
export const naming = (parts, ...names) => parts.flatMap((part, index) => [part, name(names[index])]);

/** Text with its line breaks. */
export const prose = (text) => text && h("span.prose", text);

export const runLink = (id, task) => id && h("a", { href: link("run", { id, task }) }, name(id));
export const taskLink = (id, task) => task && h("a", { href: link("run", { id, task }) }, name(task));
export const agentLink = (agent) => agent && h("a", { href: link("audit", { agent }) }, name(agent));
/** Who made a change to a key, and in a global space, where. */
export const writer = ({ agent, region }) => [agentLink(agent), region && h("p.sub", "in ", name(region))];
export const subscriptionLink = (it) => it && h("a", { href: link("subscription", { name: it }) }, name(it));
export const tenantLink = (tenant) => tenant && h("a", { href: link("cost", { tenant }) }, name(tenant));
export const joined = (items) => items.map((it, index) => [index > 0 && ", ", it]);

/** The first few of a list, or null if it is empty. */
export function some(items, show, most = 20) {
  if (!items?.length) return null;
  return [joined(items.slice(0, most).map(show)), items.length > most && ` and ${number(items.length - most)} more`];
}

export function card(title, body, tools) {
  const head = h("div.card-head", h("h2", name(title, HEADING_CHARACTERS)), h("div.actions", tools));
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

// The page is described anew every second, and a value may be 512 KiB.
const prepared = new Map();

function prepare(text) {
  if (prepared.size > 200) prepared.clear();
  if (!prepared.has(text)) {
    const plain = textOf(text);
    prepared.set(text, { plain, line: plain ?? readable(text), block: plain ?? readable(indent(text)) });
  }
  return prepared.get(text);
}

/** JSON text. Unless it is short, it is folded. A string is shown as the text that it is. */
export function json(text, label) {
  if (text == null) return null;
  const { plain, line } = prepare(text);
  if (!label && line.length <= PREVIEW_CHARACTERS) return plain ? prose(plain) : h("code.prose", line);
  return h("details.json", h("summary", label ?? h("code", shorten(line, PREVIEW_CHARACTERS))), jsonBlock(text));
}

export const jsonBlock = (text) => code(prepare(text).block);

/** `calls` are commands to try: `[method, route, body]`. */
export function empty(iconName, title, text, ...calls) {
  const authorization = token.get() ? ' -H "Authorization: Bearer $SIDECAR_API_TOKEN"' : "";
  const curl = ([method, route, body]) =>
    `curl -X ${method} ${address(route)}${authorization}${body ? ` \\\n  -d '${JSON.stringify(body)}'` : ""}`;
  const commands = calls.length > 0 && code(calls.map(curl).join("\n"));
  return h("div.empty", icon(iconName), h("p.lead", title), h("p.muted", text), commands);
}
