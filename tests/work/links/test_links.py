"""Links to a run's output, on the public listener."""

import asyncio
import base64
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.core.errors import BackendUnavailable, Forbidden
from sidecar.work.links.models import Token, sign
from sidecar.work.output.feed import Sources
from tests.harness.client import segment
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.archive.moves import QUICK, keys, until_archived
from tests.work.output.said import a_task, brief, say, to_the_end
from tests.work.runs.graphs import submit, task

MANUAL = {"a": {"manual": True}}


async def link(sidecar, run="r", **body):
    return (await sidecar.post(f"/v1/runs/{segment(run)}/links", body)).ok(201)["path"]


async def is_refused(sidecar, path):
    reply = await sidecar.public.get(path)
    return reply.status != 200 and "link is not valid" in reply.problem(403, "forbidden")


async def is_cut_off(stream):
    last = (await asyncio.wait_for(to_the_end(stream), 15))[-1]
    return (last["event"], last["data"]["code"]) == ("error", "forbidden")


async def test_a_link_reads_its_run_at_any_sidecar_and_nothing_else(fleet, caplog):
    caplog.set_level(logging.DEBUG, "sidecar")
    maker = await fleet.start(public_url="https://agents.example/fleet/", api_token="secret")
    front = await fleet.start_public("public", api_token="secret")
    run = "é/ü ?&" + "x" * 248
    assert await is_refused(front, f"/links/{sign('r', 10**15, '')}"), "before any link has been made"
    delivery = await a_task(maker, run)
    await say(maker, delivery, "Hello")
    await submit(maker, MANUAL, "other")

    url, key = f"/v1/runs/{segment(run)}/links", {"Idempotency-Key": "k"}
    made, others = (await maker.post(url, headers=key)).ok(201), await link(maker, "other")
    assert made == (await maker.post(url, headers=key)).ok(201)
    path = made["path"]
    assert made["url"] == f"https://agents.example/fleet{path}"
    page = (await front.public.get(path)).ok()
    assert brief(page["output"]) == ["a running", "Hello"]
    async with front.public.stream(path, {"Last-Event-ID": page["cursor"]}) as stream:
        await say(maker, delivery, " there")
        await maker.ack(delivery, result="private")
        events = await to_the_end(stream)
    assert brief(it["data"] for it in events) == [" there", "a done", "end done"]
    resumed = {"Accept": "text/event-stream", "Last-Event-ID": events[-1]["id"]}
    assert (await front.public.get(path, headers=resumed)).status == 204

    name, expiry, signature = path.removeprefix("/links/").split(".")
    for altered in (
        f"{name}.{int(expiry) + 1}.{signature}",
        f"{name}.0{expiry}.{signature}",
        f"{name}.{expiry}.{others[-32:]}",
        f"{base64.urlsafe_b64encode(b'other').decode().rstrip('=')}.{expiry}.{signature}",
        f"{base64.urlsafe_b64encode(b'absent').decode()}.{expiry}.{signature}",
        f"{name}.{expiry}.{signature[:-1]}",
        "%FF",
    ):
        assert await is_refused(front, f"/links/{altered}"), altered
    (await front.public.delete(path)).problem(405)
    assert "only reads" in (await front.public.post(path, {"text": "a"})).problem(400)
    (await maker.get(path)).problem(404)
    (await maker.post("/v1/runs/absent/links")).problem(404)
    (await maker.delete("/v1/runs/absent/links")).problem(404)
    assert "30d" in (await maker.post(url, {"ttl": "31d"})).problem(400)
    assert "after" in (await front.public.get(path, format="vercel", after=page["cursor"])).problem(400)
    assert "AG-UI" in (await front.public.post(path, {"messages": [1]}, format=" AG-UI")).problem(400)

    records = await eventually(lambda: fleet.audit("link.made"))
    assert records[0]["run"] == run
    assert signature not in json.dumps(await fleet.audit()) + repr([vars(it) for it in caplog.records])


async def test_revocation_and_expiry_end_open_streams_also_when_the_signal_is_lost(fleet):
    maker, front = await fleet.start(), await fleet.start_public("public")
    deaf = await fleet.start_public("public", tick=0.2)
    deaf.daemon.kernel.signals._handlers.pop("links_revoked")
    await say(maker, await a_task(maker), "Hello")
    await submit(maker, MANUAL, "other")
    assert (await maker.delete("/v1/runs/r/links")).ok() == {"revoked": False}
    first, second, others = await link(maker), await link(maker), await link(maker, "other")

    async with (
        front.public.stream(first) as plain,
        front.public.stream(second, format="ag-ui") as formatted,
        deaf.public.stream(first) as late,
    ):
        assert (await maker.delete("/v1/runs/r/links")).ok() == {"revoked": True}
        assert await is_cut_off(plain)
        assert await is_cut_off(late)
        assert (await to_the_end(formatted))[-1]["data"].items() >= {"type": "RUN_ERROR", "code": "forbidden"}.items()

    later, short = await link(maker), await link(maker, ttl=3)
    async with front.public.stream(short) as stream:
        assert await is_cut_off(stream)
    refusals = [await is_refused(front, it) for it in (first, second, later, others)]
    assert refusals == [True, True, False, False]
    await eventually(lambda: is_refused(front, short))
    assert [it["run"] for it in await until_audited(fleet, "link.revoked")] == ["r"]


async def test_a_link_outlasts_the_archive_but_not_its_run(fleet):
    sidecar = await fleet.start_public(run_retention="2d", **QUICK)
    delivery = await a_task(sidecar)
    await say(sidecar, delivery, "first")
    await sidecar.ack(delivery)
    path = await link(sidecar, ttl="30d")

    async def is_destroyed():
        await fleet.advance("2s")
        return not await keys(fleet, "links:r")

    await until_archived(fleet)
    assert await is_refused(sidecar, path[:-32] + "0" * 32)
    assert not await keys(fleet, "run:r"), "a stranger brings no run back"
    assert "first" in brief((await sidecar.public.get(path)).ok()["output"])
    await fleet.advance("2d")
    await eventually(is_destroyed)

    await submit(sidecar, {"a": task()})
    await say(sidecar, await sidecar.take(), "second")
    current = await link(sidecar)
    assert await is_refused(sidecar, path)

    # Output may also be under an id that only events have.
    await sidecar.publish(run="loose")
    await say(sidecar, await sidecar.take(), "third")
    loose = await link(sidecar, "loose")
    assert brief((await sidecar.public.get(loose)).ok()["output"]) == ["third"]
    for run, path in (("r", current), ("loose", loose)):
        erasure = (await sidecar.post("/v1/erasures", {"run": run})).ok(202)
        assert (await sidecar.get(f"/v1/erasures/{erasure['id']}", wait=30)).ok()["state"] == "done"
        assert await is_refused(sidecar, path)
        assert not await keys(fleet, f"links:{run}")


async def test_only_the_policys_runs_get_links(fleet):
    sidecar = await fleet.start(policies=json.dumps({"*": {"links": ["chat-*"], "tasks": ["*"]}}))
    for run in ("chat-1", "payroll"):
        await submit(sidecar, MANUAL, run)

    assert (await sidecar.post("/v1/runs/chat-1/links")).ok(201)["url"] is None
    (await sidecar.post("/v1/runs/payroll/links")).problem(403)
    (await sidecar.delete("/v1/runs/payroll/links")).problem(403)


async def test_an_outage_names_no_backend_and_has_an_event_source_try_again(own_fleet, monkeypatch):
    sidecar = await own_fleet.start_public()
    await submit(sidecar, MANUAL)
    path = await link(sidecar)

    async def away(*_):
        raise BackendUnavailable("Redis does not answer.")

    # An outage that begins between a link's check and its stream.
    monkeypatch.setattr(Sources, "locate", away)
    async with sidecar.public.stream(f"{path}?format=vercel") as stream:
        assert (await to_the_end(stream))[-1]["data"]["errorText"] == "The service is unavailable for now; try again."
    own_fleet.redis.kill()
    await sidecar.until_closed()

    assert "redis" not in (await sidecar.public.get(path)).problem(503).lower()
    async with sidecar.public.stream(path) as stream:
        (event,) = await to_the_end(stream)
    assert (event["retry"], event["data"]["code"]) == ("1000", "backend_unavailable")


@given(st.data())
def test_no_edit_of_a_token_is_signed(data):
    text = sign(data.draw(st.text("aé/ ?", min_size=1).filter(str.strip).map(str.strip)), 1896085800000, "secret")
    assert Token.parse(text).is_signed("secret")
    at = data.draw(st.integers(0, len(text)))
    edited = text[:at] + data.draw(st.text("0aAQ_.=é\n", max_size=2)) + text[at + data.draw(st.integers(0, 2)) :]
    if edited != text:
        with pytest.raises(Forbidden):
            require_signed(edited)


def require_signed(text):
    if not Token.parse(text).is_signed("secret"):
        raise Forbidden
