// Uses the fleet through the official TypeScript SDK, in both eras over HTTP and stdio. Prints what each way saw.
import { writeFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [settings, path] = [JSON.parse(process.argv[2]), process.argv[3]];

async function use(transport, options) {
  const client = new Client({ name: "test", version: "1" }, options);
  await client.connect(transport);
  const call = (name, text, more) => client.callTool({ name, arguments: { text } }, more);
  const { tools } = await client.listTools();
  const counted = await call("ask_counter", "one two three");
  const onprogress = ({ message }) => message === path && writeFileSync(path, "");
  const spoken = await call("ask_speaker", path, { onprogress });
  const misfit = await call("ask_counter", 1);
  const seen = {
    revision: client.getNegotiatedProtocolVersion(),
    tools: tools.map(({ name }) => name),
    results: [counted.structuredContent.result, spoken.structuredContent.result],
    misfit: misfit.isError && JSON.parse(misfit.content[0].text).detail,
    unknown: await call("ask_nobody", "").catch(({ code }) => code),
  };
  await client.close();
  return seen;
}

const url = new URL("/mcp", settings.env.SIDECAR_URL);
const requestInit = { headers: { Authorization: `Bearer ${settings.env.SIDECAR_API_TOKEN}` } };
const seen = {};
for (const [era, options] of [["old", {}], ["new", { versionNegotiation: { mode: "auto" } }]]) {
  seen[`http ${era}`] = await use(new StreamableHTTPClientTransport(url, { requestInit }), options);
  seen[`stdio ${era}`] = await use(new StdioClientTransport(settings), options);
}
console.log(JSON.stringify(seen));
