import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const client = createClient<paths>({ baseUrl: process.argv[2] });
const writer = { path: { name: "writer" } };

function ok<T>({ data, error }: { data?: T; error?: unknown }): T {
  if (data === undefined) throw new Error(JSON.stringify(error));
  return data;
}

ok(await client.PUT("/v1/subscriptions/{name}", { params: writer, body: { types: ["research.done"] } }));
ok(await client.POST("/v1/events", { body: { type: "research.done", data: { n: 1 }, team: "blue" } }));
const [delivery] = ok(await client.POST("/v1/subscriptions/{name}/next", { params: writer })).deliveries;

const models = { path: { name: "models" } };
ok(await client.PUT("/v1/budgets/{name}", { params: models, body: { limits: { tokens: { rate: 100, per: "30d" } } } }));
const { ticket } = ok(await client.POST("/v1/budgets/{name}/take", { params: models, body: { cost: { tokens: 50 } } }));
ok(await client.POST("/v1/budgets/{name}/settle", { params: models, body: { ticket, cost: { tokens: 30 } } }));

const schema = { path: { type: "draft.done", version: "1.0.0" } };
ok(await client.PUT("/v1/schemas/{type}/{version}", { params: schema, body: { type: "object" } }));
const body = { emit: [{ type: "draft.done", data: delivery.event.data }] };
ok(await client.POST("/v1/deliveries/{id}/ack", { params: { path: { id: delivery.id } }, body }));
