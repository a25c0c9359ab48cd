"""Shorthands for the lease API."""

import asyncio
from datetime import datetime

from tests.harness.client import segment
from tests.harness.waiting import eventually


def path(name="lock", verb=""):
    return f"/v1/leases/{segment(name)}{verb and '/'}{verb}"


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


async def acquire(sidecar, name="lock", **terms):
    return (await sidecar.post(path(name), {"ttl": "5m", **terms})).ok()


async def renew(sidecar, grant, name="lock", **terms):
    return await sidecar.post(path(name, "renew"), {"token": grant["token"], **terms})


async def release(sidecar, grant, name="lock"):
    return (await sidecar.post(path(name, "release"), {"token": grant["token"]})).ok()["released"]


async def show(sidecar, name="lock"):
    return (await sidecar.get(path(name))).ok()


async def until_free(sidecar, name="lock"):
    async def is_free():
        return not (await show(sidecar, name))["holders"]

    await eventually(is_free)


async def until_waiting(sidecar, count, name="lock"):
    async def matches():
        return (await show(sidecar, name))["waiting"] == count

    await eventually(matches, interval=0.01)


async def line_up(sidecar, name="lock", **terms):
    """A task for an acquire that is now in the line."""
    before = (await show(sidecar, name))["waiting"]
    task = asyncio.create_task(acquire(sidecar, name, wait=50, **terms))
    await until_waiting(sidecar, before + 1, name)
    return task
