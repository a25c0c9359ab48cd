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
