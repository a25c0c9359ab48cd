// An agent on Node's fetch. It finds the three commonest long words.
import { setTimeout as sleep } from "node:timers/promises";

const NAME = "javascript";
const url = process.env.SIDECAR_URL || "http://127.0.0.1:7400";
const token = process.env.SIDECAR_API_TOKEN;
const headers = token ? { Authorization: `Bearer ${token}` } : {};
const FILLER = new Set(["from", "have", "that", "they", "this", "were", "when", "with"]);

async function work({ results }) {
  if (!Array.isArray(results?.sentences)) throw new Error("results.sentences must be a list");
  const counts = new Map();
  for (const word of results.sentences.join(" ").toLowerCase().match(/\p{L}{4,}/gu) ?? []) {
    if (!FILLER.has(word)) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).slice(0, 3).map(([word, count]) => ({ word, count }));
}

// Repeats until the sidecar answers, which is safe for every call below.
async function call(method, path, body) {
  const request = { method, headers, body: JSON.stringify(body) };
  for (;;) {
    const reply = await fetch(`${url}/v1${path}`, { ...request, signal: AbortSignal.timeout(60_000) })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => ({ status: 503 })); // a broken connection means the same
    if (reply.status < 300) return JSON.parse(reply.text);
    if (reply.status === 409) return console.error("dropping the work"); // the delivery is no longer ours
    if (reply.status !== 503) throw new Error(`${reply.status} ${reply.text}`);
    console.error(`waiting for the sidecar at ${url}`);
    await sleep(1000);
  }
}

// A delivery that is lost on its way here comes again after ack_timeout, so keep that near the work's length.
await call("PATCH", `/subscriptions/${NAME}`, { ack_timeout: "30s", max_attempts: 3 });
for (;;) {
  const { deliveries } = await call("POST", `/subscriptions/${NAME}/next?wait=30`, {});
  for (const delivery of deliveries) {
    try {
      await call("POST", `/deliveries/${delivery.id}/ack`, { result: await work(delivery) });
    } catch (error) {
      // The work failed, or its result was refused.
      await call("POST", `/deliveries/${delivery.id}/nack`, { error: String(error) });
    }
  }
}
