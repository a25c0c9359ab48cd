"""Answers that a cluster gives only for a moment, put into the mouth of a single server."""

import json

import pytest

from sidecar.core import timing
from tests.harness.faults import back_in_service

LED = {"name": "test", "leader": "a", "replicas": [{"name": "b", "current": True}, {"name": "c", "current": True}]}


@pytest.fixture
async def lag(sidecar, monkeypatch):
    """Set `group` to who answers for the log, and `last` to how far it has got, with None for no stream at all."""
    kernel, state = sidecar.daemon.kernel, {"group": LED}
    request_all = kernel.nats.request_all

    def distort(subject, query, reply):
        last = state.get("last", float("inf"))
        assert ".DIRECT." not in subject
        if last is None:
            reply.data = b'{"error": {"err_code": 10059}}'
        elif ".INFO." in subject:
            info = json.loads(reply.data) | {"cluster": state["group"]}
            info["state"]["last_seq"] = min(info["state"]["last_seq"], last)
            reply.data = json.dumps(info).encode()
        elif json.loads(query).get("seq", 0) > last:
            reply.data = b'{"error": {"err_code": 10037}}'

    async def lagging(requests):
        replies = await request_all(requests)
        for (subject, query, _), reply in zip(requests, replies, strict=True):
            if subject and subject.endswith(kernel.streams.log.name):
                distort(subject, query, reply)
        return replies

    monkeypatch.setattr(kernel.nats, "request_all", lagging)
    await kernel.log.info()
    await back_in_service(sidecar)
    return state


@pytest.mark.parametrize(
    "stale",
    [{"last": 1}, {"last": None}, {"last": 1, "group": LED | {"leader": ""}}],
    ids=["a new leader", "a restarting member", "no leader"],
)
async def test_a_stale_answer_is_no_cut_log_and_no_missing_payload(sidecar, other, lag, stale, monkeypatch):
    monkeypatch.setattr(timing, "STREAM_DOUBT_SECONDS", 600)
    await other.subscribe()
    ids = await other.publish_many(3)

    lag.update(stale)
    (await sidecar.post("/v1/subscriptions/work/next", max=3)).problem(503)
    await sidecar.until_closed("in the JetStream cluster")
    (await sidecar.post("/v1/recovery")).problem(503)

    lag.update(group=LED, last=float("inf"))
    await back_in_service(sidecar, other)
    await other.until_status(backlog=3)
    assert sorted(await sidecar.work_off()) == ids
    assert await sidecar.dead() == []


async def test_a_short_log_is_believed_only_of_a_leader_with_a_quorum(sidecar, other, lag, monkeypatch):
    monkeypatch.setattr(timing, "STREAM_DOUBT_SECONDS", 0.05)
    await other.subscribe()
    await other.publish_many(3)

    lag.update(last=1, group=LED | {"replicas": [{"name": name, "active": 9 * 10**9} for name in "bc"]})
    (await sidecar.post("/v1/subscriptions/work/next", max=3)).problem(503)
    for _ in range(50):
        (await sidecar.get("/v1/recovery")).problem(503)

    lag["group"] = LED
    await sidecar.until_closed("no longer has the last admitted event")
