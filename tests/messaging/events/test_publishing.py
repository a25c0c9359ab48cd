import asyncio
import base64
import sys

import pytest

TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
AWKWARD_JSON = (
    '{"z":1.0, "a":[],"big":123456789012345678901234567890,"e":1E400,"s":"\\u00e9/é\\ud83d\\ude00","z":-0.0,"o":{}}'
).encode()


async def test_an_event_needs_only_a_type(sidecar):
    receipt = await sidecar.publish("job.ready")

    assert receipt == {"id": receipt["id"], "sequence": "0000000000000001", "duplicate": False}
    (event,) = await sidecar.events()
    assert event == {
        "specversion": "1.0",
        "id": receipt["id"],
        "source": "first",
        "type": "job.ready",
        "time": event["time"],
        "agent": "first",
        "sequence": "0000000000000001",
    }


async def test_agent_and_sequence_are_stamped_over_what_was_sent(sidecar):
    await sidecar.publish(
        agent="someone", sequence="7", source="crm", time="2030-01-31T09:30:00+01:00", region="eu", n=3
    )

    (event,) = await sidecar.events()
    assert (event["agent"], event["sequence"]) == ("first", "0000000000000001")
    assert (event["source"], event["time"], event["region"], event["n"]) == (
        "crm",
        "2030-01-31T09:30:00+01:00",
        "eu",
        3,
    )


async def test_the_first_of_an_identity_wins_through_any_sidecar(sidecar, other):
    first = await sidecar.publish(id="q", source="s", data=1)
    repeat = await other.publish(id="q", source="s", data=2)

    assert repeat == {**first, "duplicate": True}
    assert [event["data"] for event in await other.events()] == [1]


async def test_source_type_and_id_each_tell_events_apart(sidecar):
    identities = [("s", "a.b", "c"), ("t", "a.b", "c"), ("s", "a.c", "c"), ("s", "a.b", "C"), ("s", "a", "b.c")]

    receipts = [await sidecar.publish(type, source=source, id=id) for source, type, id in identities]

    assert [receipt["duplicate"] for receipt in receipts] == [False] * 5


async def test_concurrent_repeats_are_dispatched_once(sidecar, other):
    await sidecar.subscribe()

    receipts = await asyncio.gather(*(it.publish(id="q", source="s") for it in [sidecar, other] * 10))

    assert sum(not receipt["duplicate"] for receipt in receipts) == 1
    assert await other.work_off() == ["q"]


async def test_the_dedup_window_is_a_day_and_only_ever_grows(fleet):
    async def window():
        async with fleet.jetstream() as jetstream:
            return (await jetstream.stream_info(fleet.namespace.stream("log"))).config.duplicate_window

    await fleet.start()
    assert await window() == 86400
    await fleet.start(dedup_window="1h")
    assert await window() == 86400
    await fleet.start(dedup_window="2d")
    await fleet.start()
    assert await window() == 2 * 86400


async def test_a_batch_is_logged_in_order_and_may_repeat_itself(sidecar):
    batch = [{"type": "job.ready", "id": str(number % 499)} for number in range(500)]

    receipts = (await sidecar.post("/v1/events", batch)).ok(202)["events"]

    assert [int(receipt["sequence"]) for receipt in receipts] == [*range(1, 500), 1]
    assert [receipt["duplicate"] for receipt in receipts] == [False] * 499 + [True]
    assert (await sidecar.post("/v1/events", [])).ok(202) == {"events": []}


async def test_the_idempotency_key_is_the_default_id(sidecar):
    headers = {"Idempotency-Key": "k"}
    single = (await sidecar.post("/v1/events", {"type": "a"}, headers=headers)).ok()
    for is_repeat in (False, True):
        batch = (await sidecar.post("/v1/events", [{"type": "a"}] * 2, headers=headers)).ok()["events"]
        assert [(it["id"], it["duplicate"]) for it in batch] == [("k-0", is_repeat), ("k-1", is_repeat)]

    assert single["id"] == "k"


async def test_data_comes_back_byte_for_byte_on_every_path(sidecar, other):
    await sidecar.subscribe(max_attempts=1)
    (await sidecar.post("/v1/events", b'{"type":"job.a","data":%b}' % AWKWARD_JSON)).ok()

    taken = await other.post("/v1/subscriptions/work/next")
    (
        await other.settle("ack", taken.json["deliveries"][0], b'{"emit":[{"type":"job.b","data":%b}]}' % AWKWARD_JSON)
    ).ok()
    emitted = await sidecar.post("/v1/subscriptions/work/next")
    await sidecar.nack(emitted.json["deliveries"][0])
    dead = await sidecar.get("/v1/dead")
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
    retried = await sidecar.post("/v1/subscriptions/work/next")

    assert [reply.body.count(AWKWARD_JSON) for reply in (taken, emitted, dead, retried)] == [1, 1, 1, 1]
    assert (await other.get("/v1/events")).body.count(AWKWARD_JSON) == 2


@pytest.mark.parametrize("data", [b"null", b"false", b'""', b"0", b"[]"])
async def test_empty_data_is_still_data(sidecar, data):
    (await sidecar.post("/v1/events", b'{"type":"a","data":%b}' % data)).ok()

    assert b'"data":%b' % data in (await sidecar.get("/v1/events")).body


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "text/plain", "application/cloudevents+json"]
)
async def test_a_body_is_json_whatever_its_content_type_with_a_bom_and_crlf(sidecar, content_type):
    body = b'\xef\xbb\xbf\r\n{"type": "a",\r\n "id": "1", "subject": null}\r\n'

    assert (await sidecar.post("/v1/events", body, headers={"Content-Type": content_type})).ok(202)["id"] == "1"


@pytest.mark.parametrize(
    ("content_type", "body", "stored"),
    [
        ("application/json", b'{"n": 1}', {"data": {"n": 1}}),
        ("application/ld+json; charset=utf-8", b"[1]", {"data": [1]}),
        ("application/x-www-form-urlencoded", b'{"n": 1}', {"data": {"n": 1}}),
        ("text/plain", "héllo\n".encode(), {"data": "héllo\n"}),
        ("text/plain; charset=latin-1", b"h\xe9", {"data_base64": "aOk="}),
        ("image/png", b"\x89PNG\x00", {"data_base64": base64.b64encode(b"\x89PNG\x00").decode()}),
        ("text/plain", b"\x00" * 500_000, {"data_base64": base64.b64encode(b"\x00" * 500_000).decode()}),
    ],
    ids=["json", "json-suffix", "curl", "text", "other-charset", "bytes", "text-that-escapes-would-blow-up"],
)
async def test_binary_mode_keeps_the_body(sidecar, content_type, body, stored):
    headers = {"Ce-Type": "a.b", "ce-id": "caf%C3%A9 1", "ce-region": "eu", "Content-Type": content_type}

    (await sidecar.post("/v1/events", body, headers=headers)).ok(202)

    (event,) = await sidecar.events()
    assert {
        "type": "a.b",
        "id": "café 1",
        "region": "eu",
        "datacontenttype": content_type,
        **stored,
    }.items() <= event.items()


async def test_a_traceparent_header_is_taken_over_and_a_broken_one_ignored(sidecar):
    for header in (TRACE, "nonsense"):
        (await sidecar.post("/v1/events", {"type": "a"}, headers={"traceparent": header})).ok()

    assert [event.get("traceparent") for event in await sidecar.events()] == [TRACE, None]


async def test_a_large_delivery_needs_no_socket_option_by_name(sidecar, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.delattr("socket.TCP_NOTSENT_LOWAT", raising=False)
    await sidecar.subscribe()
    await sidecar.publish(data="x" * 100_000)
    assert len((await sidecar.take())["event"]["data"]) == 100_000


async def test_the_largest_event_is_delivered(sidecar, other):
    await sidecar.subscribe()
    envelope = b'{"type":"job.a","data":"%b"}'
    filler = b"x" * (512 * 1024 - len(envelope % b""))

    (await sidecar.post("/v1/events", envelope % filler)).ok(202)

    assert (await other.take())["event"]["data"] == filler.decode()
    (await sidecar.post("/v1/events", envelope % (filler + b"x"))).problem(413, "too_large")


async def test_namespaces_do_not_see_each_other(own_fleet):
    sidecars = [await own_fleet.start(namespace=name) for name in ("a.b", "a_b", "A_b", "a b/{c}*")]
    for number, sidecar in enumerate(sidecars):
        await sidecar.subscribe()
        await sidecar.publish(id="same", data=number)

    assert [[event["data"] for event in await it.events()] for it in sidecars] == [[0], [1], [2], [3]]
    assert [await it.work_off() for it in sidecars] == [["same"]] * 4


async def test_the_deepest_binary_mode_body_can_be_read_back(sidecar):
    headers = {"ce-type": "job.deep", "ce-id": "deep", "Content-Type": "application/json"}
    (await sidecar.post("/v1/events", b"[" * 128 + b"]" * 128, headers=headers)).ok(202)

    await sidecar.subscribe()

    assert (len(await sidecar.events()), await sidecar.work_off()) == (1, ["deep"])


async def test_a_loosely_written_time_is_stored_as_rfc_3339(sidecar):
    await sidecar.publish(time=" 2030-01-01 00:00:00z ")

    assert (await sidecar.events())[0]["time"] == "2030-01-01T00:00:00Z"


async def test_whichever_step_refuses_an_event_of_a_batch_names_it(sidecar):
    await sidecar.subscribe(max_backlog=1)
    await sidecar.publish()
    refused = {
        "backlog_full": {"type": "job.ready"},
        "unknown_artifact": {"type": "note", "artifacts": ["artifact://" + "0" * 64]},
    }
    for code, event in refused.items():
        problem = (await sidecar.post("/v1/events", [{"type": "note"}, event])).json
        assert (problem["code"], problem["index"], problem["detail"][:11]) == (code, 1, "events[1]: ")
        assert "index" not in (await sidecar.post("/v1/events", event)).json


async def test_an_acks_malformed_artifacts_are_not_blamed_on_its_events(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    reply = await sidecar.settle("ack", await sidecar.take(), {"emit": [{"type": "note"}], "artifacts": 1})
    assert (reply.status, reply.json["detail"][:12], reply.json.get("index")) == (400, "'artifacts':", None)
