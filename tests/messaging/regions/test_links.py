import asyncio
import json

import pytest

from sidecar.core import timing
from sidecar.core.errors import InvalidRequest, StorageFull
from sidecar.core.nats.stream import Overtaken
from sidecar.core.settings import SettingsError
from sidecar.messaging.regions import store
from sidecar.messaging.regions.sending import Sender
from sidecar.messaging.regions.service import RegionService
from tests.core.faults.test_trimming import until_trimmed_to
from tests.harness import faults
from tests.harness.traces import places_of
from tests.harness.waiting import eventually
from tests.messaging.regions import notes
from tests.messaging.regions.looks import ids, until_problem, until_status
from tests.messaging.regions.notes import WITH_NOTES
from tests.work.remote_tasks.shorthands import download, remote, upload


async def test_events_go_where_send_says_once_and_in_order_and_one_cut_link_holds_up_no_other(world):
    fra, sin, sao = await world.start("fra", "sin", "sao", send=["research.>"])
    plain = await world["fra"].start("plain")
    await sin.subscribe("work", ["research.>"])
    await fra.subscribe("jobs")
    world.cut("fra", "sao")

    sent = await plain.publish_many(600, "research.done", data={"n": 1.0}, tenant="acme", colour="red")
    await plain.publish("research.done", id="e0")
    await plain.publish("job.ready")
    await fra.ack(await fra.take("jobs"), emit=[{"type": "research.emitted", "id": "emitted"}])
    await world.settle()

    assert await ids(sin) == [*sent, "emitted"]
    assert await ids(sin, types="job.>") == await ids(sao) == []
    event = (await sin.take())["event"]
    expected = {"sidecarregion": "fra", "agent": "plain", "data": {"n": 1.0}, "tenant": "acme", "colour": "red"}
    assert expected.items() <= event.items()
    await until_status(world, "fra", "sao", lambda it: it["pending"] == 601 and it["held_bytes"] > 60_000)
    shown = (await plain.get("/v1/regions")).ok()
    cut, whole = shown["regions"]
    assert (shown["region"], whole["name"], whole["connected"], whole["pending"], whole["lag"]) == (
        "fra",
        "sin",
        True,
        0,
        0,
    )
    assert (cut["name"], cut["connected"], cut["pending"]) == ("sao", False, 601)
    assert cut["lag"] > 0 and cut["held_bytes"] > 60_000 and "sao" in cut["problem"]

    # The same agent's name and id in another region make another event.
    await (await world["sin"].start("plain")).publish("research.done", id="e0")
    world.heal()
    await world.settle()
    origins = [(it["sidecarregion"], it["id"]) for it in await sao.events(types="research.>")]
    assert [id for region, id in origins if region == "fra"] == [*sent, "emitted"]
    assert [id for region, id in origins if region == "sin"] == ["e0"]
    assert len(await ids(fra)) == len(await ids(sin)) == 602
    (await fra.post("/v1/events", {"type": "research.done", "sidecarregion": "sin"})).problem(400)


async def test_messages_of_any_size_arrive_in_order_and_a_refused_one_is_named_and_passed(world, caplog):
    fra, sin = await world.start("fra", "sin", features=WITH_NOTES)
    assert await notes.received(world["sin"], "fra", snapshots=True) == ["snapshot"]
    large = "é" * 1_500_000
    await notes.send(fra, "a", "forbidden", large, "refused", "b", "gated", "c")

    waiting = await until_problem(world, "fra", "sin", "The gate is shut")
    assert waiting["pending"] > 0
    assert await notes.received(world["sin"], "fra") == ["a", large, "b"]
    await world["sin"].write("SET", world["sin"].key("gate"), 1)
    await world.settle()

    assert await notes.received(world["sin"], "fra") == ["a", large, "b", "gated", "c"]
    status = (await world.status("sin"))["fra"]
    assert (status["refused"], status["last_refusal"]) == (2, "note: Nor that one.")
    refusals = [it["data"] for it in await sin.events(types="sidecar.region.refused")]
    assert [(it["region"], it["code"]) for it in refusals] == [("fra", "forbidden"), ("fra", "invalid_request")]
    with pytest.raises(InvalidRequest, match="mars"):
        await notes.send(fra, "a", to="mars")

    await notes.send(fra, "faulty", "faulty", "d")
    await world.settle()
    assert (await notes.received(world["sin"], "fra"))[-2:] == ["c", "d"]
    assert (await world.status("sin"))["fra"]["refused"] == 4
    assert "a region's batch failed" in caplog.messages
    caplog.clear()


async def test_small_packs_that_wait_share_a_script_and_the_cursor_can_stop_among_them(world, monkeypatch):
    fra, sin = await world.start("fra", "sin", features=WITH_NOTES)
    await world.settle()
    texts, sizes = [*"abcdefghij", "refused", *"klm", "gated", *"nopqrst"], []
    scripts = sin.daemon.kernel.scripts
    call, send, all_are_sent = scripts.call, Sender._send, asyncio.Event()

    async def noting_send(sender, subject, inbox, batch, pack):
        await send(sender, subject, inbox, batch, pack)
        if any(it.body.endswith(b"\xa1t") for it in batch.messages):
            await sender._link.sync()
            await sin.daemon.kernel.nats.sync()
            all_are_sent.set()

    async def slow_call(script, args=None, receipt=None):
        if script is store.APPLY:
            await all_are_sent.wait()
            sizes.append(len(args["messages"]))
        return await call(script, args, receipt)

    async def is_packed():
        return not (await fra.daemon.kernel.scripts.call(store.READ, {"name": "sin"})).queued

    monkeypatch.setattr(timing, "LINK_ANSWER_SECONDS", 60)
    monkeypatch.setattr(Sender, "_send", noting_send)
    monkeypatch.setattr(scripts, "call", slow_call)
    for text in texts:
        await notes.send(fra, text)
        await eventually(is_packed, interval=0.005)

    await until_problem(world, "fra", "sin", "The gate is shut")
    assert await notes.received(world["sin"], "fra") == [*"abcdefghijklm"]
    await world["sin"].write("SET", world["sin"].key("gate"), 1)
    await world.settle()

    assert await notes.received(world["sin"], "fra") == [it for it in texts if it != "refused"]
    assert (await world.status("sin"))["fra"]["refused"] == 1
    assert max(sizes) >= len(texts) / 2


async def test_an_event_must_pass_the_receivers_rights_and_schemas_and_a_large_artifact_stays_behind(world):
    world.plan("fra", "sin", send=["research.>"])
    fra = await world.sidecar("fra")
    allow = json.dumps({"publish": ["research.done"], "tenants": ["acme"]})
    sin = await world.sidecar("sin", regions__fra__allow=allow)
    (await sin.put("/v1/schemas/research.done/1.0.0", {"type": "object", "required": ["text"]})).ok()
    await sin.subscribe("work", ["research.>"])
    report = b"r" * (2**20 + 1)
    artifact = (await fra.post("/v1/artifacts", report)).ok()

    await fra.publish("research.secret", id="type")
    await fra.publish("research.done", id="tenant", tenant="other", data={"text": ""})
    await fra.publish("research.done", id="shape", data={})
    await fra.publish("research.done", id="good", data={"text": ""}, artifacts=[artifact["uri"]])
    await world.settle()

    (event,) = await sin.events(types="research.>")
    assert (event["id"], event["tenant"], event["artifacts"]) == ("good", "acme", [artifact["uri"]])
    url = (await sin.take())["artifacts"][0]["url"]
    assert "another region" in (await sin.get(url)).problem(410, "artifact_gone")
    (await sin.post("/v1/artifacts", report)).ok()
    assert (await sin.get(url)).body == report
    refusals = [it["data"] for it in await sin.events(types="sidecar.region.refused")]
    assert [(it["code"], it["detail"].split("'")[1]) for it in refusals] == [
        ("forbidden", "type"),
        ("forbidden", "tenant"),
        ("schema_violation", "shape"),
    ]


async def test_past_the_limit_only_what_would_travel_there_is_refused_and_nothing_is_lost(world):
    world.plan("fra", "sin", "sao", send=["research.>"])
    limits = {"regions__sin__max_bytes": "1MiB", "regions__sao__send": "other.>"}
    fra = await world.sidecar("fra", features=WITH_NOTES, **limits)
    sin, sao = [await world.sidecar(it, features=WITH_NOTES) for it in ("sin", "sao")]
    plain, data, sent = await world["fra"].start("plain"), "x" * 100_000, []

    # What the peer has confirmed makes way, so more than the limit can pass.
    for number in range(25):
        sent.append((await fra.publish("research.done", id=f"kept{number}", data=data))["id"])
        await until_status(world, "fra", "sin", lambda it: it["connected"] and not it["pending"])
    assert (await faults.stream_state(world["fra"], "regions")).bytes < 1.25 * 2**20

    world.cut("fra", "sin")
    sent += await plain.publish_many(11, "research.done", data=data)
    await until_status(world, "fra", "sin", lambda it: it["held_bytes"] >= it["max_bytes"])

    async def refusal():
        reply = await plain.post("/v1/events", {"type": "research.done", "id": f"more{len(sent)}"})
        return reply.problem(507, "storage_full") if reply.status != 202 else sent.append(reply.json["id"])

    assert "region sin" in await eventually(refusal)
    with pytest.raises(StorageFull, match="region sin"):
        await notes.send(fra, "to all")
    await plain.subscribe()
    await plain.publish()
    delivery = await plain.take()
    assert "region sin" in (await plain.settle("ack", delivery, {"emit": [{"type": "research.done"}]})).problem(507)
    await plain.ack(delivery, emit=[{"type": "job.done"}])
    assert "region sin" in (await plain.post("/v1/runs", {"id": "r", "tasks": {"a": remote()}})).problem(507)
    (await plain.get("/v1/runs/r")).problem(404)
    await notes.send(fra, "to one", to="sao")
    await plain.publish("other.news", id="free")
    await world.settle()
    assert (await ids(sao, "other.>"), await notes.received(world["sao"], "fra")) == (["free"], ["to one"])

    world.heal()
    await world.settle()
    assert await ids(sin) == sent
    await faults.insist(lambda: plain.post("/v1/events", {"type": "research.done"}), despite=(507,))


async def test_an_erasure_removes_what_is_held_and_the_link_goes_on_over_the_gaps(world):
    fra, sin = await world.start("fra", "sin", send=["research.>"], features=WITH_NOTES)
    world.cut("fra")
    events = [{"type": "research.done", "id": f"e{it}", "tenant": ("gone", "kept")[it % 2]} for it in range(4)]
    (await fra.post("/v1/events", events)).ok()
    await notes.send(fra, "secret", owner={"tenant": "gone"})
    await notes.send(fra, "plain")

    async def covers(owners):
        return [owner.get("tenant") == "gone" for owner, _ in owners]

    async def leave_a_parcel():
        """As a sidecar does that dies before it has appended the pack."""
        async with world["fra"].jetstream() as jetstream:
            await jetstream.publish(world["fra"].namespace.subject("out.sin.parcel"), b"stray-words")

    service = fra.daemon.services[RegionService]
    await service.pack_all()
    await leave_a_parcel()
    await notes.send(fra, "last")
    await service.pack_all()
    await leave_a_parcel()
    assert await places_of(world["fra"], "stray-words")

    assert await service.erase(covers) > 0
    assert await places_of(world["fra"], "stray-words") == set()
    world.heal()
    await world.settle()
    assert (await ids(sin), await notes.received(world["sin"], "fra")) == (["e1", "e3"], ["plain", "last"])


async def test_an_idle_link_asks_nothing_of_either_redis_between_ticks(world):
    fra, sin = await world.start("fra", "sin", send=["research.>"], tick=60)
    await fra.publish("research.done")
    await world.settle()
    heard = []

    async def note(reply):
        heard.append(reply)

    for sidecar in (fra, sin):
        sidecar.daemon.kernel.scripts.on_reply.append(note)

    async def is_quiet():
        heard.clear()
        await asyncio.sleep(timing.LINK_STANDBY_SECONDS + 0.5)
        return not heard

    await eventually(is_quiet, 40)


async def test_an_erasure_does_not_chase_a_link_that_goes_on_packing(world, monkeypatch):
    monkeypatch.setattr("sidecar.messaging.regions.packs._PARCELS_AT_ONCE", 1)
    fra, _ = await world.start("fra", "sin", features=WITH_NOTES)
    service, seen = fra.daemon.services[RegionService], []
    await notes.send(fra, "first", owner={"tenant": "early"})

    async def covers(owners):
        seen.extend(owner["tenant"] for owner, _ in owners)
        assert seen == ["early"]
        await notes.send(fra, "more", owner={"tenant": "late"})
        await service.packer("sin").flush()
        return [True]

    assert await service.erase(covers) == 1


async def test_another_sidecar_carries_on_after_a_kill_and_without_any_the_log_is_not_held(world):
    world.plan("fra", "sin", send=["research.>"])
    doomed = [await world.spawn("fra", "doomed"), await world.spawn("sin", "doomed")]
    await world.settle()
    plain = await world["fra"].start("plain", tick=0.2)
    heir, sin = await world.sidecar("fra", "heir"), await world.sidecar("sin", "heir")
    world.delay(0.03)

    sent = await plain.publish_many(1000, "research.done")
    await eventually(lambda: sin.events(types="research.>"))
    for sidecar in doomed:
        sidecar.kill()
    sent += await plain.publish_many(10, "research.done", prefix="late")
    await world.settle()
    assert await ids(sin) == sent

    await heir.stop()
    last = int((await plain.publish("research.done"))["sequence"])
    async with world["fra"].redis_client() as redis:

        async def is_packed():
            return int(await redis.hget(world["fra"].key("region:sin"), "logged")) >= last

        await eventually(is_packed)
    (status,) = (await plain.get("/v1/regions")).ok()["regions"]
    assert (status["connected"], status["pending"]) == (False, 1)
    assert "No sidecar with [regions.sin]" in status["problem"]


async def test_a_region_that_is_unknown_misnamed_doubled_or_in_another_namespace_is_named(world, fleet, caplog):
    world.plan("fra", "sin")
    fra = await world.sidecar("fra")
    await until_problem(world, "fra", "sin", f"with the namespace '{world['fra'].namespace.name}'")
    await world.sidecar("sin")
    await world.settle()
    fra_url = world["fra"].nats.url

    async def problems_of(region, **settings):
        fleet.namespace = world["fra"].namespace
        stranger = await fleet.start(region=region, **{f"regions__{it}__nats_url": url for it, url in settings.items()})

        async def problems():
            found = [it["problem"] for it in (await stranger.get("/v1/regions")).ok()["regions"]]
            return found if all("named" in it or "entry" in it or "leads" in it for it in found) else None

        found = await eventually(problems)
        await stranger.stop()
        await fleet.remove_namespace()
        return found

    assert await problems_of("sao", fra=fra_url, sin=fra_url) == [
        "The region fra has no [regions] entry for the region 'sao'.",
        "The nats_url that sao has for 'sin' leads to the region fra.",
    ]
    assert "Two regions are named sin" in (await problems_of("sin", fra=fra_url))[0]
    assert "Two regions are named fra" in (await problems_of("fra", sin=fra_url))[0]
    # Each is logged once. So is a peer that greets while the settings are being applied.
    reasons = [it.reason for it in caplog.records if it.message == "a region is turned away"]
    assert len(set(reasons)) == len(reasons) >= 4
    await world.settle()

    misnamed = await world["fra"].start(ready=False, region="sao", regions__sin__nats_url=world["sin"].nats.url)
    await misnamed.until_closed("This namespace is the region fra, and SIDECAR_REGION says sao")
    assert (await fra.get("/v1/regions")).ok()["region"] == "fra"


async def test_bad_settings_are_refused_by_name_and_without_any_nothing_is_used(fleet, tmp_path):
    url = {"region": "fra", "regions__sin__nats_url": "nats://127.0.0.1:1"}
    for settings, complaint in [
        (url | {"region": ""}, "SIDECAR_REGION must name this region"),
        (url | {"region": "a.b"}, "SIDECAR_REGION: a region's name"),
        (url | {"region": " SIN "}, "'sin': two regions have this name"),
        ({"region": "fra", "regions__sin__send": "a.>"}, "SIDECAR_REGIONS__SIN__NATS_URL must be set"),
        (url | {"regions__sin__nats_url": "http://u:secret@x"}, "SIDECAR_REGIONS__SIN__NATS_URL: must be a URL"),
        (url | {"regions__sin__nats_user": "u"}, "SIDECAR_REGIONS__SIN__NATS_PASSWORD must be set"),
        (url | {"regions__sin__nats_token_file": tmp_path / "none"}, "SIDECAR_REGIONS__SIN__NATS_TOKEN_FILE: "),
        (url | {"regions__sin__send": "a.>.b"}, "'sin': 'send.*is not a pattern"),
        (url | {"regions__sin__send": "sidecar.run.*"}, "each region's own"),
        (url | {"regions__sin__max_bytes": "lots"}, "'max_bytes': must be a size"),
        ({"region": "fra", "regions": '{"sin": {"sent": []}}'}, "'sent'"),
    ]:
        with pytest.raises(SettingsError, match=complaint) as refusal:
            await fleet.start(**settings)
        assert "secret" not in str(refusal.value)

    sidecar = await fleet.start(region="fra")
    assert (await sidecar.get("/v1/regions")).ok() == {"region": None, "regions": []}
    (await sidecar.post("/v1/regions/sin/retire")).problem(404)
    assert "regions" not in (await sidecar.get("/v1/namespace")).ok()["features"]


async def test_what_was_taken_on_far_past_the_limit_is_held_too_and_the_log_is_trimmed(world, monkeypatch):
    monkeypatch.setattr("sidecar.messaging.regions.peers._SLACK_BYTES", 2**19)
    world.plan("fra", "sin", send=["research.>"])
    sin = await world.sidecar("sin")
    world.cut("fra", "sin")
    fra = await world.sidecar("fra", regions__sin__max_bytes="1MiB", tick=0.1, log_retention=1)
    await faults.reconfigure_stream(world["fra"], "log", duplicate_window=10**9)

    async def limit():
        async with world["fra"].jetstream() as jetstream:
            return (await jetstream.stream_info(world["fra"].namespace.stream("regions"))).config.max_bytes

    reserved = await limit()

    # One request is checked before any of it is held.
    events = [{"type": "research.done", "id": f"e{it}", "data": "x" * 100_000} for it in range(25)]
    (await fra.post("/v1/events", events)).ok()
    await until_trimmed_to(world["fra"], int((await fra.publish("job.ready"))["sequence"]))
    assert "region sin" in (await fra.post("/v1/events", {"type": "research.done"})).problem(507)
    assert await limit() > 2_500_000 > reserved

    world.heal()
    await world.settle()
    assert await ids(sin) == [it["id"] for it in events]
    await faults.insist(lambda: fra.post("/v1/events", {"type": "research.done"}), despite=(507,))

    async def is_given_back():
        return await limit() == reserved

    await eventually(is_given_back)


async def test_artifacts_go_along_with_events_and_a_row_of_like_events_shares_one_copy(world):
    fra, sin = await world.start("fra", "sin", send=["research.>"])
    await sin.subscribe("work", ["research.>"])
    await sin.subscribe("checked", ["research.checked"])
    (await sin.put("/v1/schemas/research.checked/1.0.0", {"type": "object", "required": ["text"]})).ok()
    contents = [b"a" * 700_000, b"b" * 700_000, b"", b"\xff small"]
    uris = [await upload(fra, it) for it in contents]
    world.cut("fra", "sin")

    await fra.publish("research.done", artifacts=[*uris, "s3://bucket/key"])
    (await fra.post("/v1/events", [{"type": "research.more", "artifacts": uris[:1]}] * 20)).ok()
    # The copy goes with the first of a row, which the receiver's schema refuses.
    row = {"type": "research.checked", "artifacts": [await upload(fra, b"shared")], "data": {}}
    (await fra.post("/v1/events", [row, row, {"type": "research.bare"}, row | {"data": {"text": ""}}])).ok()
    world.heal()
    await world.settle()

    fits, too_much, empty, small, foreign = (await sin.take())["artifacts"]
    assert [await download(sin, it) for it in (fits, empty, small)] == [contents[0], *contents[2:]]
    (await sin.get(too_much["url"])).problem(410, "artifact_gone")
    assert foreign == {"uri": "s3://bucket/key"}
    assert await download(sin, (await sin.take("checked"))["artifacts"][0]) == b"shared"
    assert len(await ids(sin)) == 23
    assert (await faults.stream_state(world["fra"], "regions")).bytes < 10 * 700_000


async def test_two_packs_never_follow_the_same_one_though_a_cluster_lets_both_pass_their_condition(world, monkeypatch):
    fra, sin = await world.start("fra", "sin", send=["research.>"])
    stream, packer = fra.daemon.kernel.streams.regions, fra.daemon.services[RegionService].packer("sin")
    append_all, stale = stream.append_all, await packer.chain.last()
    await fra.publish("research.done", id="first")
    await world.settle()

    async def unconditionally(messages):
        """As NATS 2.9 does for an append that comes while another is being replicated."""
        kept = [{k: v for k, v in (headers or {}).items() if "Expected" not in k} for _, _, headers in messages]
        return await append_all([(it[0], it[1], headers or None) for it, headers in zip(messages, kept, strict=True)])

    with monkeypatch.context() as patch, pytest.raises(Overtaken):
        patch.setattr(stream, "append_all", unconditionally)
        await packer.chain.append(stale, packer._following(stale), [])

    await fra.publish("research.done", id="second")
    await world.settle()
    assert await ids(sin) == ["first", "second"]


async def test_an_erasure_gets_the_whole_queue_packed_while_fences_are_ahead_of_the_clock(world):
    fra, _ = await world.start("fra", "sin", features=WITH_NOTES)
    await world.settle()
    fleet, regions = world["fra"], fra.daemon.services[RegionService]
    await fleet.write("HSET", fleet.key("meta"), "fence", int((await fleet.now() + 3600) * 1e6))
    packer = regions.packer("sin")
    async with packer._turn:
        for _ in range(6):
            await notes.send(fra, *["note"] * 250)

    assert (await packer.chain.at_or_after(await regions.pack_all())).count >= 1500
