// Calls an agent with the official JavaScript client, and reports what that saw.
import { randomUUID } from "node:crypto";
import { Role, TaskState } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const [url, token] = process.argv.slice(2);
const client = await new ClientFactory().createFromUrl(`${url}/`);
const options = { serviceParameters: { Authorization: `Bearer ${token}` } };

const textOf = (parts = []) => parts.map((part) => part.content.value).join("");
const request = (text, ids = {}, configuration = undefined) => ({
  message: { messageId: randomUUID(), role: Role.ROLE_USER, parts: [{ content: { $case: "text", value: text } }], ...ids },
  configuration,
});

function summary({ status, artifacts }) {
  const named = (name) => textOf(artifacts.filter((it) => it.name === name).flatMap((it) => it.parts));
  return [TaskState[status.state], textOf(status.message?.parts), named("output"), named("result")];
}

async function lastOf(events) {
  let task;
  for await (const { payload } of events) {
    const { artifact, append, status } = payload.value;
    const known = artifact && task.artifacts.find((it) => it.artifactId === artifact.artifactId);
    if (payload.$case === "task") task = payload.value;
    else if (payload.$case === "statusUpdate") task.status = status;
    else if (known) known.parts = [...(append ? known.parts : []), ...artifact.parts];
    else task.artifacts.push(artifact);
  }
  return task;
}

async function conversation() {
  const asked = await lastOf(client.sendMessageStream(request("ask"), options));
  const ids = { taskId: asked.id, contextId: asked.contextId };
  const answered = await lastOf(client.sendMessageStream(request("red", ids), options));
  const { history } = await client.getTask({ id: asked.id }, options);
  return [summary(asked), summary(answered), history.map((it) => textOf(it.parts))];
}

const begin = (text) => client.sendMessage(request(text, {}, { returnImmediately: true }), options);
const errorOf = (call) => call.then(() => null, (error) => error.name);

const [talk, subscribed, waited] = await Promise.all([
  conversation(),
  begin("slow").then(({ id }) => lastOf(client.resubscribeTask({ id }, options))),
  client.sendMessage(request("slow"), options),
]);
const cancelled = await client.cancelTask({ id: (await begin("endless")).id }, options);
const listed = await client.listTasks({ contextId: waited.contextId, status: TaskState.TASK_STATE_UNSPECIFIED }, options);
const errors = [
  await errorOf(client.getTask({ id: "none" }, options)),
  await errorOf(client.cancelTask({ id: waited.id }, options)),
  await errorOf(lastOf(client.sendMessageStream(request("more", { taskId: waited.id }), options))),
];
console.log(JSON.stringify({
  conversation: talk,
  subscribed: summary(subscribed),
  waited: summary(waited),
  errors,
  cancelled: summary(cancelled)[0],
  listed: listed.tasks.map((it) => summary(it)[0]),
}));
