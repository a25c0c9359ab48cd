// The one connection that says when to look again. It uses fetch, since EventSource cannot send the token.
import { request } from "./api.js";
import { problemOf } from "./problems.js";
import { setTime } from "./time.js";

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [500, 10_000];
// The sidecar sends a comment every 10 s, so a longer silence is a dead connection.
const SILENCE_MS = 15_000;

/** `tell` hears "status", "changed", "offline", "locked" and "forbidden". Returns a function that hangs up. */
export function follow(tell) {
  let [connection, retry, pause, isStopped] = [null, null, FIRST_PAUSE_MS, false];

  async function connect() {
    connection = new AbortController();
    const failure = await listen(connection, (event, data) => {
      pause = FIRST_PAUSE_MS;
      tell(event, data);
    }).catch((error) => error);
    if (isStopped) return;
    if (failure?.code === "unauthorized") return tell("locked");
    // Asking again would only fill the audit trail with denials.
    if (failure?.code === "forbidden") return tell("forbidden", failure);
    tell("offline", failure?.code ? failure.message : "The connection to the sidecar has ended.");
    retry = setTimeout(connect, pause);
    pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
  }

  connect();
  return () => {
    isStopped = true;
    clearTimeout(retry);
    connection.abort();
  };
}

async function listen(connection, tell) {
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let [unread, silence] = ["", watch()];
  try {
    const response = await request("changes", { signal: connection.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(silence);
      silence = watch();
      const messages = (unread + chunk.value).split("\n\n");
      unread = messages.pop();
      for (const message of messages) {
        const [, event, data] = message.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
        const fields = event && JSON.parse(data);
        if (event === "error") throw problemOf(fields);
        if (fields?.time) setTime(fields.time);
        if (event === "status" || event === "changed") tell(event, fields);
      }
    }
  } finally {
    clearTimeout(silence);
  }
}
