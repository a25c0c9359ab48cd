"""A feature that needs format 2 moves the namespace there, once every sidecar can follow."""

import asyncio
import re

from sidecar.cli.doctor.examination import examine
from tests.core.upgrades.steps import UNTOUCHED, UPGRADED, assert_stays_closed, count, levels, namespace
from tests.harness.clusters import command
from tests.harness.faults import insist, until_audited
from tests.harness.relay import Relay, script
from tests.harness.waiting import eventually
from tests.release.releases import FORMAT_1


async def least_rights(fleet, user, *more):
    """The settings for a Redis user with the rights that the release lists."""
    page = (FORMAT_1.tree / "docs" / "security.md").read_text()
    rights = re.search(r"```text\nuser prod (.*?)```", page, re.DOTALL)[1].replace("prod", fleet.namespace.slug)
    await command(fleet.redis, "ACL", "SETUSER", user, *rights.split(), *more)
    return {"redis_user": user, "redis_password": "PASSWORD"}


async def test_the_namespace_stays_at_format_1_while_a_released_sidecar_is_present(fleet, current, released):
    login = await least_rights(fleet, "least")
    new, old = await current(**await least_rights(fleet, "more", "+incrby")), await released(**login)
    await new.subscribe()
    await old.publish(id="e")
    delivery = await new.take()

    agents = {it["name"]: it["instances"][0] for it in (await new.get("/v1/agents")).ok()["agents"]}
    assert {name: it["formats"] for name, it in agents.items()} == {"current": [1, 2], "elder": [1]}
    assert [it["name"] for it in (await old.get("/v1/agents")).ok()["agents"]] == ["current", "elder"]
    elder = [{field: agents["elder"][field] for field in ("id", "agent", "host", "version")}]
    for refused in (await count(new), await new.settle("ack", delivery, {"count": 5})):
        detail = refused.problem(409, "upgrade_pending")
        assert "elder" in detail and elder[0]["id"] in detail and refused.json["waiting_for"] == elder
    view = {"name": fleet.namespace.name, "format": 1, "durability": "redis", "features": [], "waiting_for": elder}
    view |= {"durability_pending": None, "journal": None}
    assert await namespace(new) == view
    assert await levels(fleet) == UNTOUCHED
    await old.publish(id="f")

    old.terminate()
    await old.exit_code()
    await new.ack(delivery, count=5)

    assert (await count(new)).ok() == 5
    assert await namespace(new) == view | {"format": 2, "features": ["counter"], "waiting_for": []}
    assert await levels(fleet) == UPGRADED
    [record] = await until_audited(fleet, "namespace.upgraded")
    assert (record["feature"], record["format"]) == ("counter", 2)
    old.launch()
    await assert_stays_closed(old)


async def test_a_read_upgrades_nothing_and_sees_anothers_upgrade(fleet, current):
    reader, writer = await current("reader"), await current("writer")

    assert "has not been used" in (await reader.get("/v1/counter")).problem(404)
    assert await levels(fleet) == UNTOUCHED
    (await count(writer)).ok()
    assert (await reader.get("/v1/counter")).ok() == 0


async def test_a_killed_sidecar_holds_back_the_upgrade_only_until_its_presence_expires(current, released):
    new, old = await current(), await released(tick=0.4)
    (await count(new)).problem(409, "upgrade_pending")

    old.kill()

    assert (await insist(lambda: count(new), despite=(409,))).ok() == 0


async def test_a_released_sidecar_that_races_the_upgrade_closes_and_its_work_is_not_lost(fleet, current, released):
    new = await current()
    await new.subscribe()
    async with Relay(fleet.redis) as relay:
        first_tick = relay.trap(script("tick"))
        old = await released(redis_url=relay.url, ready=False)
        await first_tick.sprung()  # its gate is open, and it is not present yet

        (await count(new)).ok()
        publishing = asyncio.create_task(insist(lambda: old.post("/v1/events", {"type": "job.ready", "id": "e"}), ()))
        await eventually(new.events)
        first_tick.release()

        (await publishing).ok()
        await assert_stays_closed(old)
    assert (await new.take())["event"]["id"] == "e"
    assert (await count(new)).ok() == 1


async def test_every_current_sidecar_runs_the_hooks_from_the_first_use_on_and_no_call_fails(current):
    first, second = await current(), await current("second")
    await first.subscribe()
    await second.publish(id="before")

    assert [reply.ok() for reply in await asyncio.gather(*(count(first) for _ in range(5)))] == [0] * 5

    await second.publish(id="after")
    await (await current("latecomer")).publish(id="late")
    assert (await count(second)).ok() == 2


async def test_a_sidecar_without_the_feature_holds_it_back_and_then_stays_closed(fleet, current):
    new, plain = await current(), await fleet.start("plain")
    assert "does not have the feature" in (await count(new)).problem(409, "upgrade_pending")

    await plain.stop()
    (await count(new)).ok()

    await (await fleet.start("plain", ready=False)).until_closed("format 2 with counter")


async def test_a_missing_redis_right_is_an_error_of_the_feature_alone(fleet, current):
    limited = await current("limited", tick=0.1, **await least_rights(fleet, "least"))
    free = await current()

    assert "INCRBY" in (await count(limited)).problem(503, "backend_unavailable")
    assert re.search("limited .* may not run INCRBY", (await count(free)).problem(409, "upgrade_pending"))

    assert await levels(fleet) == UNTOUCHED
    await limited.subscribe()
    await limited.publish(id="e")
    assert await limited.work_off() == ["e"]
    await command(fleet.redis, "ACL", "SETUSER", "least", "+incrby")
    (await insist(lambda: count(free), despite=(409,))).ok()


async def test_a_sidecar_that_has_lost_the_right_since_its_last_tick_runs_no_script_halfway(fleet, current):
    limited = await current("limited", **await least_rights(fleet, "least", "+incrby"))
    free = await current()
    await free.subscribe()
    await command(fleet.redis, "ACL", "SETUSER", "least", "-incrby")
    (await count(free)).ok()

    await limited.publish(id="e")

    await limited.until_closed("INCRBY")
    assert (await free.take())["event"]["id"] == "e"
    assert (await count(free)).ok() == 1
    await command(fleet.redis, "ACL", "SETUSER", "least", "+incrby")
    await limited.until_ready()
    assert (await count(limited)).ok() == 1


async def test_the_doctor_tells_the_format(fleet, current):
    async def says():
        return [it.says for it in (await examine(fleet.variables("doctor")))[-1].all]

    new = await current()
    assert "It is stored in format 1. Sidecars that read only format 1 can work it." in await says()
    (await count(new)).ok()
    assert await says() == ["It is stored in a format that this release does not read: format 2 with counter."]


async def test_the_description_has_the_refusal_for_just_the_calls_that_may_upgrade(current):
    paths = (await (await current()).get("/openapi.json")).ok()["paths"]
    methods = ("Get", "Post", "Put", "Patch", "Delete")

    assert {it["operationId"] for path in paths.values() for it in path.values() if "upgrade_pending" in str(it)} == {
        *("useCounter", "putDurability", "ack", "publish", "putSubscription", "patchSubscription", "putTenant"),
        *("submitRun", "retryRun", "forkRun", "putSchedule", "triggerSchedule", "takeStep", "beginErasure"),
        *("setRunCap", "reportUsage", "sayOutput", "makeLink", "putSpace"),
        *(f"proxy{method}{where}" for method in methods for where in ("", "UnderDelivery", "InStep")),
    }


async def test_a_declaration_is_a_first_use_and_its_sidecar_waits_and_says_for_whom(fleet, current, released):
    old = await released()
    new = await current(ready=False, counters='{"own": {}}')
    await new.until_closed("elder")

    old.terminate()

    await new.until_ready()
    assert await levels(fleet) == UPGRADED
