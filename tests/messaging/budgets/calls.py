"""Shorthands for the budget API."""

import asyncio

from tests.harness.client import segment
from tests.harness.waiting import eventually

NEVER = "36500d"  # a `per` so long that nothing is refilled during a test


def path(name="llm", verb=""):
    return f"/v1/budgets/{segment(name)}{verb and '/'}{verb}"


async def define(sidecar, name="llm", per=NEVER, **rates):
    limits = {dimension: {"rate": rate, "per": per} for dimension, rate in rates.items()}
    return (await sidecar.put(path(name), {"limits": limits})).ok()


async def ask(sidecar, name="llm", **terms):
    return await sidecar.post(path(name, "take"), terms)


async def take(sidecar, name="llm", **cost):
    return (await ask(sidecar, name, cost=cost)).ok()["ticket"]


async def settle(sidecar, ticket, name="llm", **cost):
    return await sidecar.post(path(name, "settle"), {"ticket": ticket, "cost": cost})


async def show(sidecar, name="llm"):
    return (await sidecar.get(path(name))).ok()


async def remaining(sidecar, name="llm"):
    return (await show(sidecar, name))["remaining"]


async def until_waiting(sidecar, count):
    async def matches():
        return (await show(sidecar))["waiting"] == count

    await eventually(matches, interval=0.01)


async def line_up(sidecar, **terms):
    """A task for a take that is now in the line."""
    before = (await show(sidecar))["waiting"]
    task = asyncio.create_task(ask(sidecar, wait=50, **terms))
    await until_waiting(sidecar, before + 1)
    return task
