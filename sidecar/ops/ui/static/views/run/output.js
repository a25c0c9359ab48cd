// What the chosen task says, as it comes. One task's output is followed at a time, for as long as it is in the page.
import { path, queryString, request } from "../../lib/api.js";
import { h, render } from "../../lib/dom.js";
import { asText, parse, readable } from "../../lib/json.js";
import { code } from "../../parts/basics.js";

const [MOST_CHARACTERS, WAIT_SECONDS, PAUSE_MS, RETRY_MS] = [100_000, 10, 100, 2000];
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

class Output {
  #parts = []; // {dispatch, text}
  #hasLostStart = false;
  #problem = null;
  #cursor = null;
  #isAtEnd = false;
  #isFollowing = false;
  #element = null;
  #connection = new AbortController();

  constructor(key, task) {
    Object.assign(this, { key, task });
  }

  describe(run) {
    this.run = run;
    this.#follow();
    const onshow = (element) => {
      this.#element = element;
      this.#follow();
    };
    return h("div.output", { key: this.key, onshow }, this.#content());
  }

  close() {
    this.#connection.abort();
  }

  #content() {
    const text = this.#parts.map((it) => it.text).join("");
    return [
      (text || this.#problem) && h("h3", "Output"),
      this.#hasLostStart && text && h("p.sub", "Earlier output is not shown."),
      this.#problem && h("p.sub", this.#problem),
      text && code(text),
    ];
  }

  get #isWanted() {
    return this.#element?.isConnected && !document.hidden && !this.#connection.signal.aborted && !this.isWhole;
  }

  async #follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    while (this.#isWanted) {
      const hasMore = await this.#read().catch((error) => {
        this.#problem = this.#connection.signal.aborted ? null : `It cannot be read now. ${error.message}`;
      });
      this.#paint();
      if (!hasMore) await pause(this.#problem ? RETRY_MS : PAUSE_MS);
    }
    this.#isFollowing = false;
  }

  /** True while it is catching up with what other tasks have said. */
  async #read() {
    const query = queryString({ after: this.#cursor, wait: WAIT_SECONDS, limit: 500 });
    const response = await request(path`runs/${this.run.id}/output` + query, { signal: this.#connection.signal });
    const { output, cursor, gap } = parse(await response.text(), { data: 3 });
    [this.#cursor, this.#problem] = [cursor, null];
    this.#hasLostStart ||= Boolean(gap);
    output.filter((it) => it.run === this.run.id && it.task === this.task).forEach((it) => this.#take(it));
    // An `end` may be that of a run which has been retried since.
    this.isWhole = this.#isAtEnd && output.length === 0 && this.run.state !== "running";
    if (output.length > 0) this.#isAtEnd = output.at(-1).kind === "end";
    return output.length === 500;
  }

  #take({ kind, dispatch, text, data }) {
    if (kind === "reset") this.#parts = this.#parts.filter((it) => it.dispatch !== dispatch);
    if (kind !== "text" && kind !== "data") return;
    const isMidLine = this.#parts.length > 0 && !this.#parts.at(-1).text.endsWith("\n");
    if (this.#parts.length === 0 || this.#parts.at(-1).dispatch !== dispatch) this.#parts.push({ dispatch, text: "" });
    this.#parts.at(-1).text += kind === "text" ? asText(text) : `${isMidLine ? "\n" : ""}${readable(data)}\n`;
    let excess = this.#parts.reduce((sum, it) => sum + it.text.length, -MOST_CHARACTERS);
    this.#hasLostStart ||= excess > 0;
    while (excess > 0) {
      const [first] = this.#parts;
      [first.text, excess] = [first.text.slice(excess), excess - first.text.length];
      if (!first.text) this.#parts.shift();
    }
  }

  /** It stays at the last line, unless the reader has scrolled up. */
  #paint() {
    const before = this.#element.querySelector("pre");
    const isAtBottom = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 4;
    render(this.#element, this.#content());
    const block = this.#element.querySelector("pre");
    if (block && isAtBottom) block.scrollTop = block.scrollHeight;
  }
}

let current = null;

export function taskOutput(run, task) {
  if (task.manual || !task.started_at) return null;
  const key = JSON.stringify([run.id, run.version, task.name]);
  if (current?.key !== key) {
    current?.close();
    current = new Output(key, task.name);
  }
  return current.describe(run);
}
