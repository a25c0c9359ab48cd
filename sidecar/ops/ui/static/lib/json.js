// Agents' JSON is kept as text, because parsing it would round big numbers and reorder keys.
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";

/** Parse a reply. `opaque` has the fields to leave as JSON text, each with its depth: `{input: 1}`. */
export function parse(text, opaque) {
  if (!opaque) return JSON.parse(text);
  const depths = new Map(Object.entries(opaque).map(([name, depth]) => [`"${name}"`, depth]));
  let [quoted, copied, depth, previous, kept] = ["", 0, 0, "", null];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (kept?.depth === depth && (token === "," || token === "}")) {
      const value = text.slice(kept.start, index).trim();
      quoted += text.slice(copied, kept.start) + (value === "null" ? value : JSON.stringify(value));
      [copied, kept] = [index, null];
    } else if (!kept && token === ":" && depths.get(previous) === depth) {
      kept = { depth, start: index + 1 };
    }
    depth += opens(token) - closes(token);
    previous = token;
  }
  return JSON.parse(quoted + text.slice(copied));
}

// These would reorder the text around them, or cannot be seen, so they stay escaped.
const UNSEEN = /[\0-\x08\v\f\x0e-\x1f\u202a-\u202e\u2066-\u2069]|\p{Surrogate}/gu;
const escaped = (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Text for reading. */
export const asText = (text) => text.replace(UNSEEN, escaped);

/** JSON text for reading: strings have their own letters and line breaks in place of escapes. */
export function readable(text) {
  const unescape = (it) => ('"\\'.includes(it[1]) ? it : JSON.parse(`"${it}"`));
  const quoted = (it) => (/^\\u00(22|5c)$/i.test(it) ? `\\${unescape(it)}` : unescape(it));
  return text.replace(/\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g, quoted).replace(UNSEEN, escaped);
}

/** The text of a JSON string. It is null for other values, and for a string that would pass for one without quotes. */
export function textOf(json) {
  if (!json.startsWith('"')) return null;
  const text = JSON.parse(json);
  return /^\s*([[{"]|(true|false|null|-?\d[\d.eE+-]*)?\s*$)/.test(text) ? null : asText(text);
}

export function indent(text) {
  let [result, depth, previous] = ["", 0, ""];
  for (const [token] of text.matchAll(TOKEN)) {
    depth -= closes(token);
    if (previous === "," || opens(previous) !== closes(token)) result += `\n${"  ".repeat(depth)}`;
    result += token === ":" ? ": " : token;
    depth += opens(token);
    previous = token;
  }
  return result;
}
