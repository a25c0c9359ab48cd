import gzip
import json
import random

import pytest

SUBSCRIPTION = "/v1/subscriptions/s"
DELIVERY = "/v1/deliveries/" + "0" * 32


def event(**attributes):
    return {"type": "a", **attributes}


def nested(levels):
    return b'{"type":"a","data":' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


# method, path, body, status, what the detail must name
REFUSALS = [
    ("POST", "/v1/events", b"", 400, "'type'"),
    ("POST", "/v1/events", b'{"type": "a"', 400, "not valid JSON"),
    ("POST", "/v1/events", b'{"type": "a"} {}', 400, "not valid JSON"),
    ("POST", "/v1/events", b'{"type": "a", "data": NaN}', 400, "not valid JSON"),
    ("POST", "/v1/events", b'{"type": "a", "data": "\xff"}', 400, "UTF-8"),
    ("POST", "/v1/events", '{"type": "a"}'.encode("utf-16"), 400, "UTF-8"),
    ("POST", "/v1/events", b'{"type": "a", "id": "\\ud800"}', 400, "surrogate"),
    ("POST", "/v1/events", event(data="😀 \ude00"), 400, "\\ude00 is half of a surrogate"),
    ("POST", "/v1/events", b'"text"', 400, "object"),
    ("POST", "/v1/events", nested(129), 400, "128"),
    ("POST", "/v1/events", b"[" * 5_000_000, 400, "128"),
    ("POST", "/v1/events", b" " * (16 * 2**20 + 1), 413, "16 MiB"),
    ("POST", "/v1/events", event(data="x" * 2**20), 413, "512 KiB"),
    ("POST", "/v1/events", event(big="x" * 2**20), 413, "512 KiB"),
    ("POST", "/v1/events", [event()] * 501, 413, "500"),
    ("POST", "/v1/events", [event(), event(), {"type": "a b"}], 400, "events[2]"),
    ("POST", "/v1/events", [event(), [event()]], 400, "events[1]"),
    ("POST", "/v1/events", {"tpye": "a"}, 400, "'tpye'"),
    *[
        ("POST", "/v1/events", {"type": type}, 400, "'type'")
        for type in ("", "a..b", ".a", "a.*", "a.>", "é", "a\r\nPUB x 0", "a\n", "x" * 257, "x" * 5000, "sidecar.x", 7)
    ],
    *[("POST", "/v1/events", event(id=id), 400, "'id'") for id in ("", ".", "..", "a\nb", "\x7f", "é" * 129, 17, [])],
    *[
        ("POST", "/v1/events", event(**{name: "1"}), 400, f"'{name}'")
        for name in (
            "artifacts",
            "expires",
            "replyto",
            "parent",
            "sidecarto",
            "My_Ext",
            "specversion",
            "time",
        )
    ],
    *[("POST", "/v1/events", event(priority=bad), 400, "'priority'") for bad in (-1, 10, 1.5, True, "high", [])],
    *[("POST", "/v1/events", event(notbefore=bad), 400, "'notbefore'") for bad in (-1, 1e300, "soon", "25:00", {})],
    ("POST", "/v1/events", event(priority=float("nan")), 400, '"priority": NaN'),
    ("POST", "/v1/events", event(dta={"n": 1}), 400, "nearest known one is 'data'"),
    ("POST", "/v1/events", event(traceparent="00-abc"), 400, "'traceparent'"),
    ("POST", "/v1/events", event(data_base64="é!"), 400, "base64"),
    ("POST", "/v1/events", event(data=1, data_base64="AA=="), 400, "not both"),
    ("POST", "/v1/events?wait=1", event(), 400, "'wait'"),
    ("GET", "/v1/events?types=a..b", None, 400, "'types'"),
    ("GET", "/v1/events?type=a", None, 400, "nearest known one is 'types'"),
    ("GET", "/v1/events?after=yesterday", None, 400, "'after'"),
    ("GET", "/v1/events?after=" + "9" * 40, None, 400, "'after'"),
    *[
        ("GET", f"/v1/events?limit={limit}", None, 400, "'limit'")
        for limit in (0, -1, 501, 1.5, "x", "1&limit=2", "%C2%B2")
    ],
    *[
        ("POST", f"{SUBSCRIPTION}/next?wait={wait}", None, 400, "'wait'")
        for wait in (-1, 301, "6m", "nan", "inf", "soon")
    ],
    ("POST", f"{SUBSCRIPTION}/next", {"wait": 5}, 400, "'wait'"),
    ("POST", f"{SUBSCRIPTION}/next", None, 404, "PUT"),
    ("PUT", SUBSCRIPTION, {"ack_timout": 1}, 400, "'ack_timout'; the nearest known one is 'ack_timeout'"),
    (
        "PUT",
        SUBSCRIPTION,
        {"backoff": {"inital": 1}},
        400,
        "'backoff.inital'; the nearest known one is 'backoff.initial'",
    ),
    ("PUT", SUBSCRIPTION, {"backoff": 1}, 400, "'backoff'"),
    ("PUT", SUBSCRIPTION, {"status_url": "http://{run}/"}, 400, "'status_url'"),
    ("PUT", SUBSCRIPTION, {"types": "a"}, 400, "'types'"),
    ("PUT", SUBSCRIPTION, {"types": ["a", "a.>.b"]}, 400, "'types[1]'"),
    ("PUT", SUBSCRIPTION, {"types": [None]}, 400, "'types[0]'"),
    ("PUT", SUBSCRIPTION, {"types": ["a"] * 101}, 400, "100"),
    ("PUT", SUBSCRIPTION, {"start": "2030-13-01T00:00:00Z"}, 400, "'start'"),
    ("PUT", SUBSCRIPTION, {"callback": {}}, 400, "url"),
    ("PUT", SUBSCRIPTION, [], 400, "object"),
    *[
        ("PUT", SUBSCRIPTION, {"ack_timeout": bad}, 400, "'ack_timeout'")
        for bad in (0, -1, True, 1e300, 10**400, "5 parsecs", [])
    ],
    *[("PUT", SUBSCRIPTION, {"max_attempts": bad}, 400, "'max_attempts'") for bad in (0, 1.5, "3", 10**30)],
    ("PUT", "/v1/subscriptions/" + "x" * 257, None, 400, "256"),
    ("PUT", "/v1/subscriptions/a%0Ab", None, 400, "control"),
    ("PUT", "/v1/subscriptions/%2E%2E", None, 400, "'..'"),
    ("PUT", "/v1/subscriptions/%FF", None, 400, "UTF-8"),
    ("PUT", "/v1/subscriptions/sidecar.log", None, 400, "system"),
    ("GET", "/v1/subscriptions?cursor=zz", None, 400, "'cursor'"),
    ("POST", "/v1/runs", {"tasks": {"a": {"urgency": 1}}}, 400, "the known ones are 'tasks.a.to', 'tasks.a.manual'"),
    ("POST", "/v1/runs", {"tasks": {"draft": {"to": "w", "needs": ["outline"]}}}, 400, "not a task of this run."),
    ("PUT", SUBSCRIPTION, {"timeout": 1}, 400, "nearest known one is 'ack_timeout'"),
    ("PUT", SUBSCRIPTION, {"backoff": {"min": 1}}, 400, "the known ones are 'backoff.initial', 'backoff.max'."),
    ("GET", "/v1/dead?since=1", None, 400, "the known ones are 'subscription', 'group', 'cursor', 'limit'."),
    ("POST", f"{DELIVERY}/ack", {"emits": []}, 400, "nearest known one is 'emit'"),
    ("POST", f"{DELIVERY}/ack", {"jobs": {}}, 400, "'job'"),
    ("POST", f"{DELIVERY}/ack", {"result": "x" * 2**20}, 413, "'result'"),
    ("POST", f"{DELIVERY}/ack?next=999", None, 400, "'next'"),
    ("POST", f"{DELIVERY}/ack", None, 409, "Drop the work"),
    ("POST", f"{DELIVERY}/nack", {"outcome": "later"}, 400, "retry, busy, dead"),
    ("POST", f"{DELIVERY}/nack", {"delay": -1}, 400, "'delay'"),
    ("POST", f"{DELIVERY}/extend", {"ttl": 0}, 400, "'ttl'"),
    ("POST", f"{DELIVERY}/extend", {"progress": "x" * 5000}, 413, "'progress'"),
    ("POST", "/v1/acks", {}, 400, "array"),
    ("POST", "/v1/acks", [{"result": 1}], 400, "acks[0]"),
    ("POST", "/v1/acks?next=1", [], 400, "subscription"),
    ("POST", "/v1/dead/retry", None, 400, "subscription"),
    ("POST", "/v1/dead/nope/retry", None, 404, "dead letter"),
    ("GET", "/v1/nothing", None, 404, "/v1/nothing"),
    ("PATCH", "/v1/events", None, 405, "GET, POST"),
]


async def assert_untouched(sidecar):
    assert await sidecar.events() == []
    assert (await sidecar.get("/v1/subscriptions")).ok()["subscriptions"] == []


async def test_bad_input_is_refused_by_name_and_nothing_is_written(sidecar):
    connection = sidecar.daemon.kernel.nats._client
    wrong = []
    for method, path, body, status, cause in REFUSALS:
        reply = await sidecar.call(method, path, body)
        if reply.status != status or cause not in reply.problem(status) or len(reply.body) > 1000:
            wrong.append((method, path, str(body)[:60], reply.status, reply.body[:300]))

    assert wrong == []
    await assert_untouched(sidecar)
    assert sidecar.daemon.kernel.nats._client is connection


async def test_bad_headers_are_refused_by_name(sidecar):
    for headers, body, status, cause in [
        ({"ce-id": "1"}, b"", 400, "'type'"),
        ({"ce-type": "a", "ce-priority": "10"}, b"", 400, "'priority'"),
        ({"ce-type": "a", "ce-id": "%ff"}, b"", 400, "ce-id"),
        ({"ce-type": "a", "ce-data": "1"}, b"", 400, "ce-data"),
        ({"ce-type": "a", "Content-Type": "application/json"}, b"{", 400, "not valid JSON"),
        ({"ce-type": "a"}, b"x" * 600_000, 413, "512 KiB"),
        ({"Idempotency-Key": "k" * 257}, b'{"type": "a"}', 400, "Idempotency-Key"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b" " * 2**25), 413, "16 MiB"),
    ]:
        assert cause in (await sidecar.post("/v1/events", body, headers=headers)).problem(status)
        await assert_untouched(sidecar)


async def test_input_at_the_limits_is_accepted(sidecar):
    await sidecar.subscribe(types=[">"])
    for body in (
        nested(128),
        event(data="[{" * 1000),
        {"type": ".".join("a" * 128)},
        {"type": "x" * 256, "id": "é" * 128},
    ):
        (await sidecar.post("/v1/events", body)).ok(202)

    assert len(await sidecar.work_off()) == len(await sidecar.events()) == 4


async def test_no_mutation_of_a_good_request_is_a_500(sidecar):
    rng = random.Random(7)
    odd = [
        None,
        True,
        -1,
        0,
        0.5,
        1e308,
        2**64,
        "",
        " ",
        "\x00",
        "\ud800",
        "😀",
        "1s",
        "a.b",
        "x" * 300,
        [],
        {},
        [{}],
        [[]],
    ]
    settings = {
        "types": [">"],
        "start": "1m",
        "ack_timeout": 60,
        "max_attempts": 3,
        "backoff": {"initial": 0, "max": 0},
    }
    full_event = event(id="1", subject="s", run="r", time="2030-01-01T00:00:00Z", data={}, ext=1, clock="c")

    def mutate(value):
        if isinstance(value, dict) and value and rng.random() < 0.9:
            name = rng.choice(list(value))
            return {**value, name: mutate(value[name])}
        if isinstance(value, list) and value and rng.random() < 0.8:
            return [mutate(value[0]), *value[1:]]
        return rng.choice(odd)

    await sidecar.subscribe(**settings)
    await sidecar.publish_many(400)
    statuses = set()
    for _ in range(300):
        delivery = f"/v1/deliveries/{(await sidecar.take())['id']}"
        for method, path, body in (
            ("POST", "/v1/events", full_event),
            ("PUT", SUBSCRIPTION, settings),
            ("POST", f"{delivery}/extend", {"ttl": 60, "progress": 1}),
            rng.choice(
                [
                    ("POST", f"{delivery}/ack", {"result": 1, "emit": [full_event]}),
                    ("POST", f"{delivery}/nack", {"error": "e", "delay": 1, "outcome": "dead"}),
                    ("POST", "/v1/acks", [{"id": delivery[-32:], "emit": [full_event]}]),
                ]
            ),
        ):
            document = bytearray(json.dumps(mutate(body)).encode())
            if rng.random() < 0.2:
                document[rng.randrange(len(document))] = rng.randrange(256)
            reply = await sidecar.call(method, path, bytes(document))
            assert reply.status < 500, (path, document, reply.body)
            statuses.add(reply.status)

    assert {200, 202, 400} <= statuses
    assert await sidecar.dead(subscription="sidecar.log") == []


@pytest.mark.transport("http")
async def test_malformed_http_is_a_400_and_no_error_in_the_log(sidecar):
    for headers in ({"X-Long": "x" * 10_000}, {"Content-Encoding": "gzip"}):
        assert (await sidecar.post("/v1/events", event(), headers=headers)).status == 400
    assert await sidecar.events(types=",".join(["x" * 256] * 100)) == []
