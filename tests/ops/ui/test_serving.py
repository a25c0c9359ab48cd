"""/ui and /v1/changes, without a browser."""

import asyncio
import json

import pytest

from sidecar.core import timing
from sidecar.core.formats.times import parse_time
from sidecar.messaging.budgets.service import BudgetService
from sidecar.ops.presence.service import Presence
from sidecar.ops.ui import unaudited
from sidecar.ops.ui.assets import FOLDER, assets


async def test_every_file_is_served_under_the_policy_and_can_be_revalidated(sidecar):
    assert len(assets()) == sum(path.is_file() for path in FOLDER.rglob("*"))
    for path in ("/ui", "/ui/", *(f"/ui/{name}" for name in assets())):
        reply = await sidecar.get(path)
        policy = reply.headers["Content-Security-Policy"]
        assert (reply.status, reply.headers["X-Content-Type-Options"]) == (200, "nosniff")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert b"innerHTML" not in reply.body
        assert (await sidecar.get(path, headers={"If-None-Match": reply.headers["ETag"]})).status == 304


@pytest.mark.parametrize("path", ["/ui/absent.js", "/ui/..%2Froutes.py", "/ui/lib"])
async def test_nothing_else_is_served(sidecar, path):
    (await sidecar.get(path)).problem(404, "not_found")


async def test_the_token_guards_the_stream_but_not_the_files(fleet):
    sidecar, stranger = await fleet.start(api_token="secret"), {"Authorization": ""}
    assert (await sidecar.get("/ui", headers=stranger)).status == 200
    (await sidecar.get("/v1/changes", headers=stranger)).problem(401)


async def test_the_stream_tells_of_another_sidecars_work_and_ends_on_drain(fleet, sidecar, other, monkeypatch):
    monkeypatch.setattr(timing, "CHANGES_ECHO_SECONDS", 3600)
    monkeypatch.setattr(timing, "CHANGES_TIME_SECONDS", 3600)
    async with sidecar.stream("/v1/changes") as stream:
        first = await stream.next()
        assert first["event"] == "status"
        assert first["data"].items() >= {"agent": "first", "namespace": fleet.namespace.name, "ready": True}.items()
        await other.publish()
        assert (await stream.next())["event"] == "changed"

        await sidecar.daemon.drain()
        while message := await stream.next():
            assert message["event"] == "changed"
    (await sidecar.get("/v1/changes")).problem(503, "draining")


async def test_a_quiet_stream_tells_the_namespaces_time_and_ends_with_its_token(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "CHANGES_TIME_SECONDS", 0.1)
    token = tmp_path / "token"
    token.write_text("old")
    sidecar = await fleet.start(api_token_file=token)
    await fleet.advance("2h")
    earliest = await fleet.now() - 600
    async with sidecar.stream("/v1/changes", {"Authorization": "Bearer old"}) as stream, asyncio.timeout(30):
        while (message := await stream.next())["event"] != "time":
            assert parse_time(message["data"]["time"]) > earliest
        assert parse_time(message["data"]["time"]) > earliest
        token.write_text("new")
        while (message := await stream.next())["event"] != "error":
            pass
        assert (message["data"]["code"], await stream.next()) == ("unauthorized", None)


@pytest.mark.durability("redis")  # the trail starts empty
async def test_the_status_names_what_the_policy_refuses(fleet, sidecar):
    async def status(of):
        async with of.stream("/v1/changes") as stream:
            return (await stream.next())["data"]

    assert (await status(sidecar)).items() >= {"refused": [], "limited": {}}.items()
    policy = {"operator": ["view", "dead"], "spaces": ["notes-*", "plan"]}
    told = await status(await fleet.start("viewer", policies=json.dumps({"*": policy})))
    assert {"breakLease", "resolveTask", "pauseSubscription", "acquireLease", "deleteSpace"} <= set(told["refused"])
    assert {"retryDeadLetter", "putKey", "getKeyHistory", "publish", "ack"}.isdisjoint(told["refused"])
    assert told["limited"]["putKey"] == [["notes-*", "plan"], None]
    assert "getKeyHistory" not in told["limited"]
    assert await fleet.audit() == []


@pytest.mark.durability("redis")  # the trail starts empty
async def test_what_is_not_audited_is_noticed_on_a_tick_but_only_while_someone_looks(fleet, monkeypatch):
    monkeypatch.setattr(timing, "CHANGES_TIME_SECONDS", 3600)
    looks, look = [], unaudited.look
    monkeypatch.setattr(unaudited, "look", lambda *services: looks.append(services) or look(*services))
    sidecar = await fleet.start(tick=0.2)
    await sidecar.daemon.kernel.ticker.run_once()
    await asyncio.sleep(0)
    assert looks == []

    async with sidecar.stream("/v1/changes") as stream:
        await stream.next()
        await fleet.start("newcomer")
        assert (await stream.next())["event"] == "changed"
    assert await fleet.audit() == []


async def test_a_take_from_a_budget_counts_as_a_change(sidecar):
    (await sidecar.put("/v1/budgets/b", {"limits": {"requests": {"rate": 5, "per": "7d"}}})).ok()
    services = sidecar.daemon.services[BudgetService], sidecar.daemon.services[Presence]
    before = await unaudited.look(*services)
    assert await unaudited.look(*services) == before
    (await sidecar.post("/v1/budgets/b/take")).ok()
    assert await unaudited.look(*services) != before
