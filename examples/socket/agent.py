"""An agent on the socket: eight workers share one connection, and count the words of each note."""

import asyncio
import itertools
import json
import os

from websockets.asyncio.client import connect

URL = os.environ.get("SIDECAR_URL", "http://127.0.0.1:7400").replace("http", "ws", 1)
TOKEN = os.environ.get("SIDECAR_API_TOKEN")
ids, replies = itertools.count(), {}


async def call(socket, method, path, body=None):
    id = next(ids)
    replies[id] = answered = asyncio.get_running_loop().create_future()
    await socket.send(json.dumps({"id": id, "method": method, "path": path, "body": body or {}}))
    reply = await answered
    if reply["status"] >= 400 and reply["status"] != 409:  # a 409 says that the delivery is no longer ours
        raise RuntimeError(reply["body"]["detail"])
    return reply["body"]


async def read(socket):
    while True:
        items = json.loads(await socket.recv())
        for item in items if isinstance(items, list) else [items]:
            if "lost" in item:
                print("lost:", item["lost"])  # long work would stop here
            else:
                replies.pop(item["id"]).set_result(item)


async def work(socket):
    reply = {}
    while True:
        if not reply.get("deliveries"):
            reply = await call(socket, "POST", "/v1/subscriptions/counter/next?wait=60")
            continue
        (delivery,) = reply["deliveries"]
        path = f"/v1/deliveries/{delivery['id']}"
        try:
            counted = {"type": "note.counted", "data": len(delivery["event"]["data"]["text"].split())}
        except Exception as error:
            reply = await call(socket, "POST", f"{path}/nack", {"error": repr(error)})
        else:
            reply = await call(socket, "POST", f"{path}/ack?next=60", {"emit": [counted]})


async def main():
    headers = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
    async with (
        connect(f"{URL}/v1/socket", additional_headers=headers, max_size=None, proxy=None) as socket,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(read(socket))
        await call(socket, "PATCH", "/v1/subscriptions/counter", {"types": ["note.written"]})
        for _ in range(8):
            tasks.create_task(work(socket))


asyncio.run(main())
