"""What a stored webhook comes to."""

import json
from urllib.parse import urlencode

import pytest

from tests.harness.waiting import eventually
from tests.work.jobs.calls import all_read, announced, ended, hook, job, post, register, signed, start

ENDINGS = [
    ("openai", "batch_1", ended("batch_1", "batch.expired"), "batch", "expired"),
    ("openai", "resp_1", ended("resp_1", "response.incomplete"), "response", "failed"),
    ("openai", "ftjob-1", ended("ftjob-1", "fine_tuning.job.succeeded"), "fine_tuning", "succeeded"),
    ("openai", "evalrun_1", ended("evalrun_1", "eval.run.canceled"), "eval_run", "cancelled"),
    ("anthropic", "s1", {"data": {"type": "session.status_terminated", "session_id": "s1"}}, "session", "failed"),
    (
        "anthropic",
        "d",
        {"data": {"type": "deployment_run.failed", "deployment_run_id": "d"}},
        "deployment_run",
        "failed",
    ),
    ("gemini", "batches/b1", ended("b1", "batch.succeeded"), "batch", "succeeded"),
    ("gemini", "b2", ended("batches/b2", "batch.cancelled"), "batch", "cancelled"),
    ("gemini", "i1", ended("i1", "interaction.completed"), "interaction", "succeeded"),
    ("replicate", "p1", {"id": "p1", "status": "canceled"}, "prediction", "cancelled"),
    ("farm", "a/b é", {"render": {"id": "a/b é", "state": "DONE"}}, "movie", "succeeded"),
    ("farm", "12", {"render": {"id": 12, "state": 7}}, "job", "succeeded"),
]


@pytest.mark.parametrize("webhook_first", [False, True])
async def test_each_providers_webhook_ends_its_job_in_one_event(sidecar, provider, webhook_first):
    async def send_all():
        for name, _, payload, _, _ in ENDINGS * 2:
            (await hook(sidecar, payload, name)).ok(202)
        await all_read(sidecar)

    if webhook_first:
        await send_all()
    for name, id, _, kind, _ in ENDINGS:
        await register(sidecar, id, name, kind=kind)
    await send_all()

    events = await announced(sidecar, len(ENDINGS), "sidecar.job.>,sidecar.webhook.*")
    assert len(events) == len(ENDINGS)
    by_id = {event["data"]["id"]: event for event in events}
    for name, id, payload, kind, outcome in ENDINGS:
        expected = {"provider": name, "kind": kind, "outcome": outcome, "via": "webhook", "payload": payload}
        assert expected.items() <= by_id[id]["data"].items()
        assert by_id[id]["type"] == f"sidecar.job.{outcome}"
        assert (await job(sidecar, id, name))["outcome"] == outcome
    assert provider.seen == []


async def test_the_event_has_the_jobs_type_run_and_trace_and_the_payloads_bytes(sidecar):
    trace = f"00-{'a' * 32}-{'b' * 16}-01"
    await sidecar.subscribe(types=["batch.back"])
    body = {"provider": "openai", "id": "j", "type": "batch.back", "run": "r1"}
    (await sidecar.post("/v1/jobs", body, headers={"traceparent": trace})).ok(201)
    payload = b'{"z": 1.0, "type":"batch.completed","data":{"id":"j"},"n":[123456789012345678901234567890,1e999,[]]}'
    await hook(sidecar, payload)

    reply = await sidecar.post("/v1/subscriptions/work/next", wait=10)
    event = reply.json["deliveries"][0]["event"]
    assert (event["run"], event["traceparent"], event["subject"]) == ("r1", trace, "j")
    assert payload in reply.body
    assert payload in (await sidecar.get("/v1/jobs/openai/j")).body


async def test_the_first_end_stands(sidecar):
    await register(sidecar)
    for name in ("batch.failed", "batch.completed", "batch.in_progress"):
        await hook(sidecar, ended("j", name))
        await all_read(sidecar)
    assert [event["type"] for event in await announced(sidecar)] == ["sidecar.job.failed"]
    assert (await register(sidecar, status=200))["outcome"] == "failed"


async def test_a_webhook_that_ends_no_job_is_announced_as_it_is(sidecar):
    await register(sidecar, provider="replicate")
    payloads = {
        "openai": {"type": "realtime.call.incoming", "data": {"call_id": "c"}},
        "farm": {"ping": True},
        "replicate": {"id": "j", "status": "pondering"},
    }
    for name, payload in payloads.items():
        await hook(sidecar, payload, name)
    events = await announced(sidecar, 3, "sidecar.webhook.*")
    assert {event["type"].removeprefix("sidecar.webhook."): event["data"] for event in events} == payloads
    shown = await job(sidecar, provider="replicate")
    assert (shown["outcome"], shown["status"]) == (None, "pondering")


async def test_what_is_not_understood_is_a_dead_letter_that_says_why(sidecar):
    cases = {
        b"": "empty",
        b"{}": "empty",
        b"a=1&b=2": "JSON",
        b"payload=%7Bbroken": "{broken",
        b"payload=%FF": "JSON",
        b"[1]": "'type'",
        b'{"type": "batch.completed"}': "'data.id'",
        b'{"type": "batch.completed", "data": {"id": "a\\nb"}}': "'data.id'",
        b"[" * 127 + b"]" * 127: "nest",
    }
    for body in cases:
        (await hook(sidecar, body)).ok(202)
        await all_read(sidecar)
    letters = await sidecar.dead(subscription="sidecar.ingress")
    assert [hint in letter["error"] for letter, hint in zip(letters, cases.values(), strict=True)] == [True] * 9
    assert await sidecar.events(types="sidecar.job.>,sidecar.webhook.*") == []


async def test_a_dead_letter_is_retried_under_mended_settings(fleet, provider):
    first = await start(fleet, provider, {"farm": {"status_field": "render.phase"}})
    await register(first, provider="farm")
    await hook(first, {"render": {"id": "j", "state": "done"}}, "farm")
    (letter,) = await eventually(first.dead)
    await first.stop()

    second = await start(fleet, provider)
    (await second.post(f"/v1/dead/{letter['id']}/retry")).ok()
    assert (await job(second, provider="farm", wait=10))["outcome"] == "succeeded"


async def test_a_payload_too_large_for_an_event_still_ends_its_job(sidecar):
    await register(sidecar, provider="replicate")
    (await hook(sidecar, {"id": "j", "status": "succeeded", "output": "x" * 520_000}, "replicate")).ok(202)
    (event,) = await announced(sidecar)
    assert (event["data"]["payload"], event["data"]["payload_omitted"]) == (None, True)


async def test_the_ingress_subscription_is_not_the_agents_to_change(sidecar):
    await all_read(sidecar)
    (await sidecar.put("/v1/subscriptions/sidecar.ingress", {})).problem(400)
    (await sidecar.delete("/v1/subscriptions/sidecar.ingress")).problem(400)


async def test_a_payload_that_misfits_its_schema_waits_as_a_dead_letter_for_a_better_one(sidecar):
    (await sidecar.put("/v1/schemas/webhook.openai/1.0.0", {"required": ["created_at"]})).ok(201)
    await register(sidecar)
    (await hook(sidecar, ended("j"))).ok(202)
    (letter,) = await eventually(sidecar.dead)
    assert "created_at" in letter["error"]
    assert (await job(sidecar))["outcome"] is None

    (await sidecar.put("/v1/schemas/webhook.openai/2.0.0", {"required": ["data"]})).ok(201)
    (await sidecar.post("/v1/dead/retry", {"subscription": "sidecar.ingress"})).ok()
    assert (await job(sidecar, wait=10))["outcome"] == "succeeded"


async def test_a_form_is_read_as_its_payload_or_else_as_its_fields(sidecar):
    await register(sidecar, provider="farm")
    payload = {"render": {"id": "j", "state": "done"}, "note": "é & a+b=100%"}
    bodies = [urlencode({"payload": json.dumps(payload, ensure_ascii=False)}), "a=1&b=x+y&b=%C3%A9&c=", '{"a":"b=c"}']
    for body in map(str.encode, bodies):
        headers = signed(body) | {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
        (await post(f"{sidecar.ingress}/hooks/farm", body, headers)).ok(202)
        await all_read(sidecar)

    assert (await job(sidecar, provider="farm"))["payload"] == payload
    others = await announced(sidecar, 2, "sidecar.webhook.farm")
    assert [event["data"] for event in others] == [{"a": "1", "b": ["x y", "é"], "c": ""}, {"a": "b=c"}]


async def test_an_interaction_that_requires_an_action_ends_and_its_webhook_is_still_announced(sidecar):
    await register(sidecar, provider="gemini", kind="interaction")
    await hook(sidecar, ended("j", "interaction.requires_action"), "gemini")

    shown = await job(sidecar, provider="gemini", wait=10)
    assert (shown["outcome"], shown["status"]) == ("failed", "requires_action")
    assert [event["subject"] for event in await announced(sidecar, types="sidecar.webhook.gemini")] == ["j"]
