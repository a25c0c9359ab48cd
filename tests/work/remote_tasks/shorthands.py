"""Shorthands for tests of remote tasks. The run is at home in fra, and sin works its tasks."""

from tests.harness.waiting import eventually
from tests.work.runs.graphs import show, task


def remote(*needs, **fields):
    return task(*needs, region="sin", **fields)


async def until_task(sidecar, name, id="r", **expected):
    async def matches():
        view = (await show(sidecar, id))["tasks"].get(name, {})
        return expected.items() <= view.items() and view

    return await eventually(matches)


async def step(sidecar, delivery, name, **body):
    return await sidecar.settle(f"steps/{name}", delivery, body)


async def say(sidecar, delivery, text):
    (await sidecar.settle("output", delivery, {"text": text})).ok(202)


async def output(sidecar, id="r"):
    """Each item's text, or else its state or kind."""
    items = (await sidecar.get(f"/v1/runs/{id}/output", limit=500)).ok()["output"]
    return [it.get("text") or it.get("state") or it["kind"] for it in items]


async def until_said(sidecar, text, id="r"):
    async def has_come():
        return text in await output(sidecar, id)

    await eventually(has_come)


async def upload(sidecar, content):
    return (await sidecar.post("/v1/artifacts", content)).ok()["uri"]


async def download(sidecar, link):
    reply = await sidecar.get(link["url"])
    assert reply.status == 200, reply.body
    return reply.body
