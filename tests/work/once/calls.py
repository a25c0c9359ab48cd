"""Shorthands for the once API."""

from tests.harness.client import segment
from tests.harness.waiting import eventually


def path(key="it", verb=""):
    return f"/v1/once/{segment(key)}{verb and '/'}{verb}"


async def claim(sidecar, key="it", **terms):
    return (await sidecar.post(path(key), terms)).ok()["token"]


async def done(sidecar, token, result=None, key="it"):
    return await sidecar.post(path(key, "done"), {"token": token, "result": result})


async def release(sidecar, token, key="it"):
    return (await sidecar.post(path(key, "release"), {"token": token})).ok()["released"]


async def state(sidecar, key="it"):
    reply = await sidecar.get(path(key))
    return "absent" if reply.status == 404 else reply.ok()["state"]


async def until_state(sidecar, expected, key="it"):
    async def matches():
        return await state(sidecar, key) == expected

    await eventually(matches, interval=0.005)


async def fall_silent(sidecar, key="it", **terms):
    """The token of a claim that has run out."""
    token = await claim(sidecar, key, ttl="1ms", **terms)
    await until_state(sidecar, "unknown", key)
    return token
