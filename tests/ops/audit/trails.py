"""Trails made to order, and changes to them behind the sidecars' backs."""

import gzip
import json
import time

from sidecar.ops.audit.blocks import Block, ChainHead
from sidecar.ops.audit.service import AuditService
from tests.harness.faults import stream_state, until_flushed
from tests.harness.waiting import eventually


def chain(blocks, age=0):
    """The message bodies for these lists of records, as if written `age` seconds ago."""
    head, bodies, began = ChainHead(), [], int((time.time() - age - 1) * 1e6)
    for position, records in enumerate(blocks, start=1):
        lines = "\n".join(json.dumps({"time": began // 1000, "action": "test.made", **it}) for it in records)
        block = Block.following(head, lines, len(records), began + position)
        head = block.head_at(position)
        bodies.append(block.to_body())
    return bodies


def edited(body, old, new):
    content = gzip.decompress(body)
    assert old in content
    return gzip.compress(content.replace(old, new))


async def replace_trail(fleet, bodies):
    """Make the stream anew, which is the only way around its ban on deletes. None leaves a hole."""
    name = fleet.namespace.stream("audit")
    async with fleet.jetstream() as jetstream:
        config = (await jetstream._api_request(f"$JS.API.STREAM.INFO.{name}"))["config"] | {"deny_delete": False}
        await jetstream.delete_stream(name)
        await jetstream._api_request(f"$JS.API.STREAM.CREATE.{name}", json.dumps(config).encode())
        for body in bodies:
            receipt = await jetstream.publish(fleet.namespace.subject("audit"), body or b"hole")
            if body is None:
                await jetstream.delete_msg(name, receipt.seq)


async def start_on(fleet, bodies):
    """A sidecar whose namespace has this trail, and whose Redis knows its head."""
    await (await fleet.start()).stop()
    await replace_trail(fleet, bodies)
    await fleet.write("DEL", fleet.key("audit_head"))
    sidecar = await fleet.start()
    async with fleet.redis_client() as redis:
        await eventually(lambda: redis.exists(fleet.key("audit_head")))
    return sidecar


async def until_indexed(fleet):
    async with fleet.redis_client() as redis:

        async def is_done():
            return await redis.zscore(fleet.key("timers"), "audit_index\n") is None

        await eventually(is_done, 90)
    assert (await stream_state(fleet, "index")).messages


async def add_block(fleet, sidecar, event):
    await sidecar.publish(id=event)
    await sidecar.daemon.services[AuditService].run_once()
    await until_flushed(fleet)


async def records(sidecar, **query):
    """Every page."""
    found = []
    while (page := (await sidecar.get("/v1/audit", **{"limit": 500, **query})).ok())["records"]:
        found += page["records"]
        query["after"] = page["cursor"]
    return found


async def verdict(sidecar, **query):
    return (await sidecar.get("/v1/audit/verify", **query)).ok()


async def problems(sidecar, **query):
    found = await verdict(sidecar, **query)
    assert found["ok"] == (not found["problems"])
    return [(problem["kind"], problem["block"]) for problem in found["problems"]]
