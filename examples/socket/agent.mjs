// An agent on the socket: eight workers share one connection, and count the words of each note. Needs Node 22.
const url = (process.env.SIDECAR_URL || "http://127.0.0.1:7400").replace("http", "ws");
const token = process.env.SIDECAR_API_TOKEN;
const socket = new WebSocket(`${url}/v1/socket`, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
const replies = new Map();
let lastId = 0;

async function call(method, path, body) {
  const id = ++lastId;
  socket.send(JSON.stringify({ id, method, path, body }));
  const reply = await new Promise((resolve) => replies.set(id, resolve));
  replies.delete(id);
  // A 409 says that the delivery is no longer ours.
  if (reply.status >= 400 && reply.status !== 409) throw new Error(reply.body.detail);
  return reply.body;
}

async function work() {
  let reply = {};
  for (;;) {
    const [delivery] = reply.deliveries ?? [];
    if (!delivery) {
      reply = await call("POST", "/v1/subscriptions/counter/next?wait=60");
      continue;
    }
    try {
      const counted = { type: "note.counted", data: delivery.event.data.text.match(/\S+/g)?.length ?? 0 };
      reply = await call("POST", `/v1/deliveries/${delivery.id}/ack?next=60`, { emit: [counted] });
    } catch (error) {
      reply = await call("POST", `/v1/deliveries/${delivery.id}/nack`, { error: String(error) });
    }
  }
}

socket.onmessage = ({ data }) => {
  for (const item of [JSON.parse(data)].flat()) {
    if (item.lost) console.log("lost:", item.lost); // long work would stop here
    else replies.get(item.id)(item);
  }
};
socket.onerror = socket.onclose = () => {
  console.error(`no connection to the sidecar at ${url}`);
  process.exit(1);
};
socket.onopen = async () => {
  await call("PATCH", "/v1/subscriptions/counter", { types: ["note.written"] });
  await Promise.all(Array.from({ length: 8 }, work));
};
