import json

import pytest

from tests.harness.faults import flush_redis, insist, recover, start, until_flushed
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import download, stream_of, upload, uri_of

FOREIGN = "s3://reports/q3.pdf"


async def test_a_deliverys_url_is_good_anywhere_for_that_artifact_while_it_is_claimed(sidecar, other):
    await sidecar.subscribe()
    uri, unnamed = [(await upload(sidecar, data))["uri"] for data in (b"draft", b"private")]
    await sidecar.publish(artifacts=[uri, FOREIGN, uri])
    first = await sidecar.take()
    link, foreign = first["artifacts"]

    assert (first["event"]["artifacts"], link["uri"], foreign) == ([uri, FOREIGN], uri, {"uri": FOREIGN})
    assert await download(other, link) == b"draft"
    assert first["id"] not in link["url"]
    (await other.settle("ack", {"id": link["url"][-32:]})).problem(409)
    for wrong in (link["url"].replace(uri[-64:], unnamed[-64:]), link["url"][:-32] + "0" * 32, link["url"] + "x"):
        (await other.get(wrong)).problem(403, "forbidden")

    await sidecar.nack(first, delay=0)
    second = await other.take()
    (await other.get(link["url"])).problem(403)
    assert await download(sidecar, second["artifacts"][0]) == b"draft"
    await other.ack(second)
    (await sidecar.get(second["artifacts"][0]["url"])).problem(403)


async def test_a_url_ends_when_its_claim_expires(sidecar):
    await sidecar.subscribe(ack_timeout=1)
    await sidecar.publish(artifacts=[(await upload(sidecar, b"x"))["uri"]])
    (link,) = (await sidecar.take())["artifacts"]

    async def is_refused():
        return (await sidecar.get(link["url"])).status == 403

    await eventually(is_refused)


async def test_batches_and_binary_mode_name_artifacts_too(sidecar):
    uris = [(await upload(sidecar, b"x"))["uri"], FOREIGN]

    await sidecar.publish_many(2, artifacts=uris)
    for header in (json.dumps(uris), ", ".join(uris)):
        (await sidecar.post("/v1/events", b"{}", headers={"ce-type": "a", "ce-artifacts": header})).ok()

    assert [event["artifacts"] for event in await sidecar.events()] == [uris] * 4


async def test_a_plain_event_has_no_artifacts_and_reserves_no_bucket(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish(data={"artifacts": [uri_of(b"x")]})

    assert "artifacts" not in await sidecar.take()
    async with fleet.jetstream() as jetstream:
        assert stream_of(fleet) not in [stream.config.name for stream in await jetstream.streams_info()]


async def test_an_acks_artifacts_join_those_of_its_emits(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    uri = (await upload(sidecar, b"x"))["uri"]

    await sidecar.ack(
        await sidecar.take(), artifacts=[uri], emit=[{"type": "a"}, {"type": "a", "artifacts": [FOREIGN]}]
    )

    assert [event["artifacts"] for event in await sidecar.events(types="a")] == [[uri], [FOREIGN, uri]]


@pytest.mark.parametrize("has_bucket", [False, True])
async def test_a_bad_or_unknown_uri_is_refused_and_nothing_is_written(sidecar, has_bucket):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    if has_bucket:
        await upload(sidecar, b"x")
    malformed = (FOREIGN, [7], ["no scheme"], ["artifact://abc"], [uri_of(b"x").upper()], [FOREIGN] * 501)

    for uris, code in [([uri_of(b"never")], "unknown_artifact"), *((it, "invalid_request") for it in malformed)]:
        events = [{"type": "a"}, {"type": "a", "artifacts": uris}]
        assert "'artifacts'" in (await sidecar.post("/v1/events", events)).problem(400, code)
        for ack in ({"emit": events}, {"artifacts": uris}, {"artifacts": uris, "emit": events[:1]}):
            assert "'artifacts'" in (await sidecar.settle("ack", delivery, ack)).problem(400, code)

    assert len(await sidecar.events()) == 1
    assert (await sidecar.ack(delivery))["duplicate"] is False


async def test_artifacts_need_nats_alone_and_survive_the_loss_of_redis(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await sidecar.subscribe()
    await until_flushed(own_fleet)
    own_fleet.redis.kill()
    await sidecar.until_closed("Redis")

    link = await upload(sidecar, b"draft")
    (await insist(lambda: sidecar.post("/v1/events", {"type": "job.a", "id": "1", "artifacts": [link["uri"]]}))).ok()
    assert await download(sidecar, link) == b"draft"

    await start(own_fleet.redis)
    await flush_redis(own_fleet)
    await recover(sidecar)
    assert await download(sidecar, (await sidecar.take())["artifacts"][0]) == b"draft"
