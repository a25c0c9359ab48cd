"""Shorthands for tests of output."""

from tests.harness.waiting import eventually
from tests.work.runs.graphs import submit, task


async def a_task(sidecar, id="r", **fields):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()}, id, **fields)
    return await sidecar.take()


async def post(sidecar, delivery, body, **options):
    return await sidecar.post(f"/v1/deliveries/{delivery['id']}/output", body, **options)


async def say(sidecar, delivery, *texts, **fields):
    """One request for each text. Returns how many were accepted."""
    return sum([(await post(sidecar, delivery, {"text": text, **fields})).ok(202)["accepted"] for text in texts])


async def page(sidecar, run="r", **query):
    return (await sidecar.get(f"/v1/runs/{run}/output", **query)).ok(200)


async def read(sidecar, run="r", after=None, limit=500):
    items = []
    while (found := await page(sidecar, run, after=after, limit=limit))["output"]:
        items, after = items + found["output"], found["cursor"]
    return items


async def to_the_end(stream):
    events = []
    while event := await stream.next():
        events.append(event)
    return events


def brief(items):
    """Such as ["a running", "Hello", "a reset", "end done"]. Text is joined, since where it is cut is not fixed."""
    lines, before = [], None
    for it in items:
        if it["kind"] != "text":
            name = "end" if it["kind"] == "end" else it["task"]
            lines.append(it["data"] if it["kind"] == "data" else f"{name} {it.get('state', 'reset')}")
        elif before and before["kind"] == "text" and before["dispatch"] == it["dispatch"]:
            lines[-1] += it["text"]
        else:
            lines.append(it["text"])
        before = it
    return lines


def shown(items):
    """What a reader who heeds resets ends up with, by task."""
    dropped, texts = set(), {}
    for it in items:
        assert it.get("dispatch") not in dropped, it
        dropped |= {it["dispatch"]} if it["kind"] == "reset" else set()
    for it in items:
        if it["kind"] == "text" and it["dispatch"] not in dropped:
            texts[it["task"]] = texts.get(it["task"], "") + it["text"]
    return texts


async def until_read(sidecar, expected, run="r"):
    found = []

    async def matches():
        found[:] = brief(await read(sidecar, run))
        return len(found) > len(expected) or found == expected

    try:
        await eventually(matches)
    finally:
        assert found == expected
