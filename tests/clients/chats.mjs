// Reads links with the chat clients of AG-UI and of Vercel's AI SDK, and prints what each ends up showing.
// Arguments: a link to a run that is under way, to one that has failed, and to one that was cancelled.
// Once both show "one two", it creates the file in READY, and the test goes on with the first run.
import { writeFileSync } from "node:fs";
import { HttpAgent } from "@ag-ui/client";
import { AbstractChat, DefaultChatTransport } from "ai";

const [live, failed, cancelled] = process.argv.slice(2);
const waiting = new Set(["ag-ui", "vercel"]);

function notice(client, texts) {
  if (texts.includes("one two") && waiting.delete(client) && waiting.size === 0) writeFileSync(process.env.READY, "");
}

async function agUi(link) {
  const agent = new HttpAgent({
    url: `${link}?format=ag-ui`,
    threadId: "thread",
    initialMessages: [{ id: "question", role: "user", content: "Hi" }],
  });
  const read = async () => {
    const report = { data: [] };
    await agent.runAgent(
      { runId: "mine" },
      {
        onMessagesChanged: ({ messages }) => notice("ag-ui", messages.map((it) => it.content)),
        onCustomEvent: ({ event: { name, value } }) => {
          if (name === "data") report.data.push(value.data);
          if (name === "reset") report.data = [];
        },
        onRunFinishedEvent: ({ event }) => void (report.end = [event.threadId, event.runId, event.outcome?.type ?? null]),
        onRunErrorEvent: ({ event }) => void (report.end = event.message),
      },
    );
    return { ...report, texts: agent.messages.map((it) => it.content) };
  };
  return [await read(), await read()];
}

class Chat extends AbstractChat {}

async function vercel(link) {
  const partsOf = (message) => message.parts.flatMap((it) => it.text ?? it.data ?? []);
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => {
      state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
      notice("vercel", partsOf(message));
    },
    snapshot: (value) => structuredClone(value),
  };
  const chat = new Chat({ state, transport: new DefaultChatTransport({ api: `${link}?format=vercel` }) });
  const report = () => ({ messages: chat.messages.map(partsOf), end: chat.error?.message ?? chat.status });
  await chat.sendMessage({ text: "Hi" });
  const first = report();
  await chat.resumeStream();
  return [first, report()];
}

const reports = [];
for (const link of [live, failed, cancelled]) reports.push(await Promise.all([agUi(link), vercel(link)]));
console.log(JSON.stringify(reports));
