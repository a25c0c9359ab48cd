// A Vercel AI SDK agent that answers the question on stdin. It streams chat completions.

import { text } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const MODEL = process.env.MODEL || "stand-in";
const BOOK = "The quick brown fox jumps over the lazy dog";

const readPage = tool({
  description: "Read a page of the book. The first is 1.",
  inputSchema: z.object({ number: z.number().int() }),
  execute: async ({ number }) => BOOK.split(" ")[number - 1],
});

const reply = streamText({
  model: openai.chat(MODEL),
  prompt: await text(process.stdin),
  tools: { readPage },
  stopWhen: stepCountIs(20),
  onError({ error }) {
    console.error(error);
    process.exitCode = 1; // streamText throws nothing, so half an answer would pass for a success
  },
});
for await (const piece of reply.textStream) process.stdout.write(piece);
console.log();
