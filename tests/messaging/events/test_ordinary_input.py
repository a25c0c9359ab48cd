"""Unix times, and what other producers of CloudEvents send."""

from urllib.parse import quote

import pytest

from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.uris import source_of
from sidecar.messaging.events.identity import dedup_key

S3_TYPE, LONG_SUBJECT = "com.amazonaws.s3.ObjectCreated:Put", "é" * 150


async def test_a_unix_time_is_that_time_where_a_time_is_taken(sidecar):
    await sidecar.subscribe(order="subject")
    for moment in (1698213300, "1698213300", " 1698213300.0", 1698213300000, "1698213300000"):
        await sidecar.publish(subject="a", notbefore=moment)
        assert (await sidecar.subscribe("from", start=moment))["start"] == "2023-10-25T05:55:00.000Z"

    assert {it["notbefore"] for it in await sidecar.events()} == {"2023-10-25T05:55:00.000Z"}
    assert len(await sidecar.work_off()) == 5
    assert (await sidecar.subscribe("century", start=3153600000))["start"] == 3153600000


@pytest.mark.parametrize("moment", [1798213300, "1798213300", 1798213300.5, 1798213300000])
async def test_a_unix_time_is_refused_where_a_duration_is_taken(sidecar, moment):
    for method, path, body in [
        ("POST", "/v1/deliveries/0123456789abcdef0123456789abcdef/nack", {"delay": moment}),
        ("POST", "/v1/leases/a", {"ttl": moment}),
        ("POST", "/v1/once/a", {"keep": moment}),
        ("POST", "/v1/budgets/a/pause", {"for": moment}),
        ("POST", "/v1/runs", {"tasks": {"a": {"to": "b"}}, "deadline": moment}),
        ("PUT", "/v1/state/a/b", {"value": 1, "ttl": moment}),
        ("PUT", "/v1/subscriptions/a", {"debounce": moment}),
    ]:
        assert "Unix time" in (await sidecar.call(method, path, body)).problem(400, "invalid_request"), path


def test_the_usual_ways_to_say_for_ever_are_still_durations():
    for value in (999999999, 10**9, 2**31 - 1, 3153600000):
        assert parse_duration(value) == value
    assert parse_duration("1798213300s") == 1798213300


async def test_a_stored_duration_that_looks_like_a_unix_time_still_opens(fleet, sidecar):
    (await sidecar.put("/v1/spaces/plans", {"max_staleness": "20000d"})).ok()

    assert (await (await fleet.start()).get("/v1/spaces/plans")).ok()["max_staleness"] == 20000 * 86400


@pytest.mark.parametrize("event_type", [S3_TYPE, "https://example.com/events/v1#made"])
@pytest.mark.durability("redis")  # it is about format 1
async def test_a_wide_type_and_subject_are_routed_checked_and_read_back(sidecar, other, event_type):
    (await sidecar.put(f"/v1/schemas/{quote(event_type, safe='')}/1.0.0", {"type": "object"})).ok()
    await sidecar.subscribe("before", types=[event_type], order="subject")
    assert (await sidecar.get("/v1/namespace")).ok()["format"] == 1

    await sidecar.publish(event_type, subject=LONG_SUBJECT, data={})
    await other.subscribe("after", types=[event_type])

    (await other.post("/v1/events", {"type": event_type, "data": 1})).problem(422)
    events = [(await other.take(name))["event"] for name in ("before", "after")] + await other.events(types=event_type)
    assert [(it["type"], it["subject"]) for it in events] == [(event_type, LONG_SUBJECT)] * 3
    assert (await other.get("/v1/namespace")).ok()["features"] == ["wide_events"]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ('"a b"', "a b"),
        (r'"say \"hi\" \\"', 'say "hi" \\'),
        ('"%C3%A9"', "é"),
        ("%22a%22", '"a"'),
        ('"a" "b"', '"a" "b"'),
    ],
)
async def test_a_quoted_header_loses_its_quotes(sidecar, sent, meant):
    (await sidecar.post("/v1/events", b"{}", headers={"ce-type": '"a"', "ce-subject": sent, "ce-own": sent})).ok()

    assert [(it["type"], it["subject"], it["own"]) for it in await sidecar.events()] == [("a", meant, meant)]


def test_a_source_is_the_agents_name_unless_that_is_no_uri_reference():
    for name in ("writer", "team/writer", "urn:agent:1", "a@b", "a%20b", "https://example.com:8/a?b#c"):
        assert source_of(name) == name
    names = ["my agent", "é", "100%", "a_b:c", "a#b#c", "//a:b"]
    assert list(map(source_of, names)) == ["my%20agent", "%C3%A9", "100%25", "a_b%3Ac", "a%23b%23c", "%2F%2Fa%3Ab"]


async def test_an_escaped_source_leaves_the_events_identity_as_it_was(fleet, other):
    sidecar = await fleet.start("my agent")
    await sidecar.subscribe()
    await sidecar.publish(id="first")
    await sidecar.ack(await sidecar.take(), emit=[{"type": "emitted"}])
    (await sidecar.post("/v1/runs", {"tasks": {"a": {"to": "work"}}})).ok()

    events = await sidecar.events()
    assert [(it["source"], it["agent"]) for it in events] == [("my%20agent", "my agent")] * 3
    (logged,) = await sidecar.daemon.kernel.log.get([1])
    assert logged.key == dedup_key("my agent", "job.ready", "first")
    assert [(await other.publish(**it))["duplicate"] for it in events[:2]] == [True, True]
