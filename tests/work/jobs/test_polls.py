import asyncio
import json
import time
from collections import Counter
from datetime import datetime
from urllib.parse import quote

import pytest

from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.jobs.calls import KEY, announced, job, register, start, until_job


def counts(**numbers):
    return {"processing_status": "ended", "request_counts": {"processing": 0, **numbers}}


def gemini_batch(state, **stats):
    return {"metadata": {"state": f"BATCH_STATE_{state}", "batchStats": stats}}


BATCHES = "/v1/messages/batches/"
ANSWERS = [
    ("openai", "batch_1", "/v1/batches/", {"status": "completed", "request_counts": {"failed": 2}}, "succeeded", 2),
    ("openai", "resp_1", "/v1/responses/", {"status": "cancelled"}, "cancelled", None),
    ("openai", "ftjob-1", "/v1/fine_tuning/jobs/", {"status": "failed"}, "failed", None),
    ("openai", "video_1", "/v1/videos/", {"status": "completed"}, "succeeded", None),
    ("anthropic", "a1", BATCHES, counts(succeeded=5, errored=1, expired=2), "succeeded", 3),
    ("anthropic", "a2", BATCHES, counts(succeeded=0, errored=4), "failed", 4),
    ("anthropic", "a3", BATCHES, counts(succeeded=1, canceled=4), "cancelled", 4),
    ("anthropic", "a4", BATCHES, counts(expired=4), "expired", 4),
    ("gemini", "batches/g1", "/v1beta/", gemini_batch("SUCCEEDED", failedRequestCount="1"), "succeeded", 1),
    ("gemini", "g2", "/v1beta/batches/", gemini_batch("EXPIRED"), "expired", None),
    ("gemini", "models/veo/operations/o1", "/v1beta/", {"done": True, "response": {}}, "succeeded", None),
    ("gemini", "models/veo/operations/o2", "/v1beta/", {"done": True, "error": {"code": 1}}, "cancelled", None),
    ("gemini", "interactions/i1", "/v1beta/", {"status": "requires_action"}, "failed", None),
    ("gemini", "interactions/i2", "/v1beta/", {"status": "requires_continuation"}, "failed", None),
    ("mistral", "m1", "/v1/batch/jobs/", {"status": "TIMEOUT_EXCEEDED", "failed_requests": 9}, "expired", 9),
    ("replicate", "p1", "/v1/predictions/", {"status": "aborted"}, "expired", None),
    ("farm", "f1", "/renders/", {"state": "broken"}, "failed", None),
]


async def test_each_providers_status_ends_its_job_and_tells_of_failed_items(sidecar, provider):
    for name, id, path, answer, _, _ in ANSWERS:
        provider.answer(path + id, answer)
        await register(sidecar, id, name, sla=0)

    by_id = {event["data"]["id"]: event["data"] for event in await announced(sidecar, len(ANSWERS))}
    for _, id, _, answer, outcome, failed_items in ANSWERS:
        expected = {"outcome": outcome, "via": "poll", "payload": answer, "failed_items": failed_items}
        assert expected.items() <= by_id[id].items(), id
    headers = {it.path: it.headers for it in provider.seen}
    assert len(provider.seen) == len(ANSWERS)
    assert headers["/v1/batches/batch_1"]["Authorization"] == f"Bearer {KEY}"
    assert headers["/v1beta/batches/g2"]["x-goog-api-key"] == KEY
    assert "anthropic-version" in headers[BATCHES + "a1"]


async def test_kinds_that_no_id_tells_are_polled_at_their_own_paths(sidecar, provider):
    for name, kind, path, answer, outcome in [
        ("anthropic", "dream", "/v1/dreams/", {"status": "canceled"}, "cancelled"),
        ("anthropic", "deployment_run", "/v1/deployment_runs/", {"error": None, "session_id": "s"}, "succeeded"),
        ("anthropic", "deployment_run", "/v1/deployment_runs/", {"error": {"type": "unknown_error"}}, "failed"),
        ("mistral", "workflow", "/v1/workflows/executions/", {"status": "TIMED_OUT"}, "expired"),
        ("replicate", "training", "/v1/trainings/", {"status": "succeeded"}, "succeeded"),
    ]:
        provider.answer(path + outcome, answer)
        await register(sidecar, outcome, name, kind=kind, sla=0)
        assert (await job(sidecar, outcome, name, wait=10))["outcome"] == outcome, kind


async def test_the_sla_is_short_where_there_is_no_webhook(sidecar):
    async def sla(name):
        shown = await register(sidecar, provider=name)
        return round(seconds(shown["next_poll_at"]) - seconds(shown["created_at"]))

    assert [await sla(name) for name in ("openai", "anthropic", "mistral")] == [300, 30, 30]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_polls_begin_after_the_sla_and_back_off_while_the_status_is_unknown(sidecar, provider):
    provider.usual = {"status": "pondering"}
    began = time.monotonic()
    await register(sidecar, sla=0.4)
    shown = await until_job(sidecar, lambda it: it["polls"] >= 4)
    first, _, third, fourth = (await eventually(lambda: len(provider.seen) >= 4 and provider.times()))[:4]
    assert first - began >= 0.39
    assert fourth - third >= 0.29  # three quarters of the pause of 0.1 s, doubled twice
    assert (shown["outcome"], shown["status"]) == (None, "pondering")


@pytest.mark.parametrize("status", [401, 404, 302, 200, None])
async def test_a_poll_that_fails_is_shown_on_the_job_which_stays_open(fleet, sidecar, provider, status):
    provider.answer("/v1/batches/j", {"error": f"Bad key {KEY}"}, status, {"Location": f"{provider.url}/elsewhere"})
    await register(sidecar, sla=0)
    shown = await until_job(sidecar, lambda it: it["error"])
    assert (shown["outcome"], shown["error"]["status"]) == (None, status)

    provider.answer("/v1/batches/j", {"status": "completed"})
    last = await job(sidecar, wait=10)
    assert (last["outcome"], last["error"]) == ("succeeded", None)
    assert [it.path for it in provider.seen] == ["/v1/batches/j"] * last["polls"]
    await until_audited(fleet, "job.succeeded")
    assert len(await fleet.audit("job.poll_failed")) == 1
    assert KEY not in json.dumps([shown, await fleet.audit()])


async def test_retry_after_holds_back_all_of_the_providers_polls(sidecar, provider):
    provider.answer("/v1/batches/j", {}, 429, {"Retry-After": "1"})
    await register(sidecar, sla=0)
    await until_job(sidecar, lambda it: it["error"])
    await register(sidecar, "other", sla=0)
    await eventually(lambda: provider.times("/v1/batches/other"))
    assert provider.times("/v1/batches/other")[0] - provider.times()[0] >= 0.99


async def test_all_sidecars_together_keep_to_the_share_and_starve_no_job(fleet, provider):
    changes = {name: {"budget": "quota", "poll_share": 0.1} for name in ("openai", "mistral")}
    budgets = json.dumps({"quota": {"limits": {"requests": {"rate": 300, "per": 1}}}})
    sidecars = [await start(fleet, provider, changes, budgets=budgets) for _ in range(3)]
    began = time.monotonic()
    await asyncio.gather(*(register(sidecars[n % 3], f"j{n}", sla=0) for n in range(20)))
    await register(sidecars[0], "m", "mistral", sla=0)

    await eventually(lambda: len(provider.seen) >= 50 and provider.times("/v1/batch/jobs/m"), 30)
    seen = [it for it in provider.seen if "/v1/batches/" in it.path]
    for number, poll in enumerate(seen):
        assert number <= 30 * (poll.at - began)
    polls = Counter(it.path for it in seen)
    assert len(polls) == 20
    assert max(polls.values()) - min(polls.values()) <= 2


async def test_polls_wait_out_a_pause_and_get_through_a_budget_that_agents_drain(fleet, provider):
    sidecar = await start(fleet, provider, {"openai": {"budget": "quota"}})
    (await sidecar.put("/v1/budgets/quota", {"limits": {"requests": {"rate": 10, "per": 1, "burst": 2}}})).ok()

    async def drain():
        while True:
            await sidecar.post("/v1/budgets/quota/take", {"wait": 30})

    began = time.monotonic()
    (await sidecar.post("/v1/budgets/quota/pause", {"for": 0.5})).ok()
    agents = [asyncio.create_task(drain()) for _ in range(4)]
    await register(sidecar, sla=0)
    await eventually(lambda: len(provider.seen) >= 3)
    for agent in agents:
        agent.cancel()
    assert provider.times()[0] - began >= 0.49


async def test_a_sidecar_without_the_provider_passes_the_timer_on(fleet, provider):
    bystanders = [await fleet.start(tick=0.2) for _ in range(2)]
    first = await start(fleet, provider)
    await register(first, sla=0.5)
    await first.stop()
    provider.answer("/v1/batches/j", {"status": "completed"})
    await start(fleet, provider)
    shown = await asyncio.gather(*(job(it, wait=10) for it in bystanders))
    assert [it["outcome"] for it in shown] == ["succeeded"] * 2


async def test_an_id_stays_one_segment_of_the_status_path(sidecar, provider):
    await register(sidecar, "a/b?c=d#e {name}", sla=0)
    await eventually(lambda: provider.seen)
    assert provider.seen[0].path == "/v1/batches/a%2Fb%3Fc%3Dd%23e%20%7Bname%7D"


async def test_settings_amend_a_vendors_paths_and_statuses(fleet, provider):
    changes = {"openai": {"status_paths": {"batch": "/v2/{id}"}, "expired": ["lapsed"]}}
    sidecar = await start(fleet, provider, changes)
    provider.answer("/v2/j", {"status": "LAPSED"})
    await register(sidecar, sla=0)
    assert (await job(sidecar, wait=10))["outcome"] == "expired"


@pytest.mark.parametrize("oddity", [rb'"\ud83d"', b"NaN", b"9" * 5000, b'"\xff"'], ids=range(4))
async def test_an_odd_field_does_not_keep_a_job_from_ending(sidecar, provider, oddity):
    provider.answer("/v1/batches/j", b'{"status": "completed", "logs": %b}' % oddity, headers={"X-Long": "x" * 9000})
    await register(sidecar, sla=0)
    (event,) = await announced(sidecar)
    assert (event["data"]["outcome"], event["data"]["payload_omitted"]) == ("succeeded", True)


async def test_no_form_of_a_secret_gets_from_an_answer_to_an_agent(fleet, provider):
    key, other = "hush/" + "hush" * 20, "hush-in-a-header"
    sidecar = await start(fleet, provider, {"openai": {"api_key": key, "headers": {"X-Auth": f"Key {other}\n"}}})
    answers = [
        (json.dumps([key, other]).replace("/", "\\/").encode(), 401, None),
        (f'["{key}" oops'.encode(), 200, None),
        (key.encode(), 302, {"Location": f"/in?key={quote(key, safe='')}"}),
    ]
    for number, answer in enumerate(answers):
        provider.answer(f"/v1/batches/{number}", *answer)
        await register(sidecar, str(number), sla=0)
        assert "hush" not in str(await until_job(sidecar, lambda it: it["error"], str(number)))
        if answer[1] != 200:
            url = f"{sidecar.url}/v1/proxy/openai/v1/batches/{number}"
            async with sidecar.session.get(url, allow_redirects=False) as reply:
                assert (reply.status, "hush" in f"{reply.headers}{await reply.text()}") == (answer[1], False)
    assert provider.seen[0].headers["X-Auth"] == f"Key {other}"
