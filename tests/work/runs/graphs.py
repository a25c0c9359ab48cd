"""Shorthands for tests of runs."""

from urllib.parse import urlencode

from tests.harness.client import segment
from tests.harness.waiting import eventually

REVIEW = {
    "draft": {"to": "work"},
    "facts": {"to": "work", "data": {"focus": "facts"}, "needs": ["draft"]},
    "style": {"to": "work", "needs": ["draft"]},
    "merge": {"to": "work", "needs": ["facts", "style"]},
}


def task(*needs, **fields):
    return {"to": "work", "needs": list(needs), **fields}


async def submit(sidecar, tasks, id="r", **fields):
    return (await sidecar.post("/v1/runs", {"id": id, "tasks": tasks, **fields})).ok(201)


async def show(sidecar, id="r", **query):
    return (await sidecar.get(f"/v1/runs/{segment(id)}", **query)).ok()


async def states(sidecar, id="r"):
    return {name: it["state"] for name, it in (await show(sidecar, id))["tasks"].items()}


async def take_all(sidecar, count):
    """This many deliveries, by task."""
    taken = {}

    async def has_all():
        taken.update({it["event"]["task"]: it for it in await sidecar.next(max=500, wait=0.2)})
        return len(taken) >= count

    await eventually(has_all)
    assert len(taken) == count, list(taken)
    return taken


async def complete(sidecar, *names):
    """Take exactly these tasks, and ack each with its name as the result."""
    taken = await take_all(sidecar, len(names))
    for name in names:
        await sidecar.ack(taken[name], result=name)
    return taken


async def announcements(sidecar, types="sidecar.task.*,sidecar.run.*"):
    return [(event["type"].removeprefix("sidecar."), event.get("task")) for event in await sidecar.events(types=types)]


async def fail(sidecar, delivery, error="No ink"):
    await sidecar.nack(delivery, outcome="dead", error=error)


async def fork(sidecar, starts, id="f", source="r", **fields):
    return (await sidecar.post(f"/v1/runs/{segment(source)}/fork", {"from": starts, "id": id, **fields})).ok(201)


async def until_states(sidecar, id="r", **expected):
    async def matches():
        return expected.items() <= (await states(sidecar, id)).items()

    await eventually(matches)


async def listed(sidecar, *labels, **query):
    """The ids on all pages."""
    path = "/v1/runs?" + urlencode([("label", it) for it in labels] + list(query.items()))
    page = (await sidecar.get(path)).ok()
    runs = page["runs"]
    while page["cursor"]:
        page = (await sidecar.get(f"{path}&cursor={page['cursor']}")).ok()
        runs += page["runs"]
    return [run["id"] for run in runs]
