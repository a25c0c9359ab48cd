from tests.harness.waiting import eventually
from tests.work.jobs.calls import announced, ended, hook, job, register, start, until_job


async def test_nonsense_is_refused_in_a_call_and_in_an_ack(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    for fields, complaint in [
        ({"provider": "opnai"}, "openai"),
        ({"id": None}, "id"),
        ({"id": "a/../b"}, "'id'"),
        ({"kind": "bach"}, "batch"),
        ({"type": "sidecar.job.x"}, "system"),
        ({"sla": -1}, "sla"),
        ({"deadline": 0}, "deadline"),
        ({"on_timeout": "panic"}, "alert"),
        ({"deadlin": 1}, "deadline"),
    ]:
        body = {"provider": "openai", "id": "j"} | fields
        assert complaint in (await sidecar.post("/v1/jobs", body)).problem(400, "invalid_request")
        assert complaint in (await sidecar.settle("ack", delivery, {"job": body})).problem(400)
        assert (await sidecar.status())["in_flight"] == 1
        assert (await sidecar.get("/v1/jobs")).ok()["jobs"] == []


async def test_a_repeat_changes_only_what_it_gives(sidecar):
    first = await register(sidecar, kind=" Response ", run="r", sla="1h")
    assert await register(sidecar, status=200) == first
    changed = await register(sidecar, status=200, on_timeout="FAIL", sla="2h")
    assert (changed["kind"], changed["run"], changed["on_timeout"]) == ("response", "r", "fail")
    assert changed["next_poll_at"] == changed["sla_at"] > first["sla_at"]
    keyed = [
        await sidecar.post("/v1/jobs", {"provider": "openai", "id": "k"}, headers={"Idempotency-Key": "a"})
        for _ in "12"
    ]
    assert [reply.status for reply in keyed] == [201, 201]


async def test_jobs_are_listed_in_pages_and_by_filter(sidecar):
    for id, name, run in (("a", "openai", None), ("b", "mistral", "r"), ("c", "openai", "r")):
        await register(sidecar, id, name, run=run)
    await hook(sidecar, ended("a"))
    await job(sidecar, "a", wait=10)

    async def ids(**query):
        page = (await sidecar.get("/v1/jobs", **query)).ok()
        more = await ids(**query | {"cursor": page["cursor"]}) if page["cursor"] else ""
        return "".join(it["id"] for it in page["jobs"]) + more

    queries = [{"limit": 1}, {"state": "OPEN"}, {"state": "ended"}, {"provider": "openai", "limit": 1}, {"run": "r"}]
    assert [await ids(**query) for query in queries] == ["abc", "bc", "a", "ac", "bc"]
    (await sidecar.get("/v1/jobs/openai/nothing", wait=5)).problem(404)
    assert (await job(sidecar, "c", wait=0.05))["outcome"] is None


async def test_jobs_are_found_by_id_by_part_of_it_and_by_being_overdue(sidecar):
    for id, name, deadline in (("Job-1", "openai", 0.1), ("Job-12", "mistral", "1h"), ("50%.x", "openai", "1h")):
        await register(sidecar, id, name, deadline=deadline)
    await until_job(sidecar, lambda it: it["overdue"], "Job-1")

    for query, expected in (
        ({"id": "Job-1"}, ["Job-1"]),
        ({"contains": "jOB-1"}, ["Job-1", "Job-12"]),
        ({"contains": "b-1", "provider": "mistral"}, ["Job-12"]),
        ({"contains": "."}, ["50%.x"]),
        ({"contains": "%"}, ["50%.x"]),
        ({"overdue": "true"}, ["Job-1"]),
        ({"overdue": "true", "state": "ended"}, []),
    ):
        assert [it["id"] for it in (await sidecar.get("/v1/jobs", **query)).ok()["jobs"]] == expected, query


async def test_an_overdue_job_is_announced_once_and_still_watched(sidecar, provider):
    await register(sidecar, sla=0, deadline=0.1)
    await until_job(sidecar, lambda it: it["overdue"])
    await register(sidecar, status=200)
    provider.answer("/v1/batches/j", {"status": "completed"})
    assert [it["type"] for it in await announced(sidecar, 2)] == ["sidecar.job.overdue", "sidecar.job.succeeded"]


async def test_a_job_that_timed_out_stays_so(sidecar):
    await register(sidecar, deadline=0.1, on_timeout="fail")
    assert (await job(sidecar, wait=10))["outcome"] == "timed_out"
    await hook(sidecar, ended("j"))
    await sidecar.until_status("sidecar.ingress", backlog=0, in_flight=0)
    assert [it["type"] for it in await announced(sidecar)] == ["sidecar.job.timed_out"]


async def test_an_ended_job_leaves_nothing_after_its_retention(fleet, provider):
    sidecar = await start(fleet, provider, job_retention="7d")
    await register(sidecar)
    await hook(sidecar, ended("j"))
    await announced(sidecar)
    await fleet.advance("7d")
    async with fleet.redis_client() as redis:

        async def is_gone():
            return not await redis.keys(fleet.key("job*")) + await redis.keys(fleet.key("polls*"))

        await eventually(is_gone)
    (await sidecar.get("/v1/jobs/openai/j")).problem(404)


async def test_jobs_can_be_listed_newest_first(sidecar):
    for name in "abc":
        (await sidecar.post("/v1/jobs", {"provider": "openai", "id": name})).ok()
    first = (await sidecar.get("/v1/jobs", newest_first="true", limit=2)).ok()
    second = (await sidecar.get("/v1/jobs", newest_first="true", limit=2, cursor=first["cursor"])).ok()
    assert [it["id"] for it in first["jobs"] + second["jobs"]] == ["c", "b", "a"]
    assert second["cursor"] is None
