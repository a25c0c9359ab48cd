"""Shorthands for tests of state, all in the space "s"."""

import asyncio
from collections import Counter

from sidecar.work.state import store
from sidecar.work.state.models import Write
from sidecar.work.state.service import StateService
from tests.harness.client import segment
from tests.harness.waiting import eventually


def path(key):
    return f"/v1/state/s/{segment(key)}"


async def put(sidecar, key, value, **fields):
    return (await sidecar.put(path(key), {"value": value, **fields})).ok(200)["revision"]


def patch(sidecar, key, body=None, **operations):
    return sidecar.call("PATCH", path(key), body or operations)


async def value(sidecar, key, **query):
    reply = await sidecar.get(path(key), **query)
    return None if reply.status == 404 else reply.ok()["value"]


async def configure(sidecar, **settings):
    return (await sidecar.put("/v1/spaces/s", settings)).ok()


async def local(sidecar):
    return (await sidecar.get("/v1/spaces/s")).ok()["local"]


async def next_event(stream, name="change"):
    event = await asyncio.wait_for(stream.next(), 15)
    assert event["event"] == name, event
    return event["data"]


def count_scripts(sidecar):
    counts, scripts = Counter(), sidecar.daemon.kernel.scripts
    submit = scripts.submit
    scripts.submit = lambda script, *args: counts.update([script.name]) or submit(script, *args)
    return counts


def drop_pushes(sidecar):
    """As if NATS lost what this sidecar's scripts tell the others."""

    async def tell_nobody(signals):
        pass

    sidecar.daemon.kernel.signals.tell_others = tell_nobody


def hold_pushes(sidecar):
    """As if NATS were slow with what this sidecar's scripts tell the others. Returns a function that sends one."""
    signals, held = sidecar.daemon.kernel.signals, {}
    tell_others = signals.tell_others

    async def hold(told):
        held.update({it.payload["revision"]: it for it in told if it.channel == "state_changed"})

    signals.tell_others = hold
    return lambda revision: tell_others([held[revision]])


def replica(sidecar):
    return sidecar.daemon.services[StateService].replicas.by_name["s"]


async def until_value(sidecar, key, expected):
    async def has_it():
        reply = await sidecar.get(path(key))
        return reply.json.get("value") == expected and reply.status != 503

    await eventually(has_it)


async def write_many(sidecar, keys, json_text="1", space="s", **fields):
    """Past HTTP, which is much slower."""
    scripts = sidecar.daemon.kernel.scripts
    await asyncio.gather(*(scripts.call(store.WRITE, Write(space, key, json_text, **fields)) for key in keys))
