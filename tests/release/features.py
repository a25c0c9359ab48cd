"""Each feature, left in mid-flight by one sidecar and finished by another.

A feature is a generator. It gets the first sidecar and a name that is its own, yields the paths whose views must
survive the handover, and is sent the sidecar that goes on. What must still be pending then waits an hour; what must
come due waits `SOON`, and may do so on either side of the handover.
"""

import asyncio

from tests.harness.waiting import eventually
from tests.release.differences import lost
from tests.work.jobs.calls import ended, hook, job, register
from tests.work.runs.graphs import show, states, submit

SOON = 2
FEATURES = []

# These move with time, with the sidecar that is asked, or with what other features do.
_CHANGING = ("oldest_age", "local", "cursor")


def feature(function):
    FEATURES.append(function)
    return function


async def queue(sidecar, name, count=0, **settings):
    """A subscription to the type of the same name, with the events e0, e1 and so on."""
    await sidecar.subscribe(name, [name], start="new", ack_timeout="1h", **settings)
    await sidecar.publish_many(count, name)


def paths_of(name):
    return [f"/v1/subscriptions/{name}", f"/v1/deliveries?subscription={name}", f"/v1/dead?subscription={name}"]


async def take_id(sidecar, name):
    delivery = await sidecar.take(name, wait=20)
    await sidecar.ack(delivery)
    return delivery["event"]["id"], delivery["attempt"]


@feature
async def backlog(first, name):
    await queue(first, name, 3)
    urgent = await first.publish(name, id="urgent", priority=9, data={"text": "é"})
    second = yield [*paths_of(name), f"/v1/events?types={name}"]
    assert await second.publish(name, id="urgent") == urgent | {"duplicate": True}
    await second.publish(name, id="later")
    assert await second.work_off(name) == ["urgent", "e0", "e1", "e2", "later"]


@feature
async def claims(first, name):
    await queue(first, name, 4, max_in_flight=3)
    done, held, refused = await first.next(name, max=3)
    await first.ack(done)
    (await first.settle("extend", held, {"progress": {"pages": 3}})).ok()
    last = await first.take(name)
    second = yield paths_of(name)
    assert (await second.ack(done))["duplicate"]
    (await second.settle("extend", held)).ok()
    assert (await second.ack(held, emit=[{"type": name, "id": "emitted"}]))["emitted"] == ["emitted"]
    await second.nack(refused, delay=0)
    again = await second.take(name)
    assert (again["event"]["id"], again["attempt"]) == ("e2", 2) and again["fence"] > last["fence"]
    (await second.settle("ack", refused)).problem(409, "delivery_lost")
    await second.ack(again)
    await second.ack(last)
    assert await second.work_off(name) == ["emitted"]


@feature
async def expiry(first, name):
    await queue(first, name, 1)
    assert await first.next(name, ttl=SOON)
    second = yield []
    assert await take_id(second, name) == ("e0", 2)


@feature
async def backoff(first, name):
    await queue(first, name, 2, backoff={"initial": "1h", "max": "1h"})
    slow, quick = await first.next(name, max=2)
    await first.nack(slow)
    await first.nack(quick, delay=SOON)
    second = yield []
    assert await take_id(second, name) == ("e1", 2)
    assert (await second.next(name), (await second.status(name))["backlog"]) == ([], 1)


@feature
async def order(first, name):
    await queue(first, name, 0, order="subject")
    await first.publish_many(3, name, subject="a")
    head = await first.take(name)
    second = yield paths_of(name)
    await second.publish(name, id="e3", subject="a")
    await second.publish(name, id="other", subject="b")
    # An event is staged until other features' earlier ones have been admitted, so each is waited for.
    assert await take_id(second, name) == ("other", 1)
    assert await second.next(name) == []
    await second.ack(head)
    assert [(await take_id(second, name))[0] for _ in range(3)] == ["e1", "e2", "e3"]


@feature
async def debounce(first, name):
    await queue(first, f"{name}-long", 2, debounce="1h")
    await queue(first, name, 3, debounce=SOON)
    second = yield paths_of(f"{name}-long")
    await second.publish(f"{name}-long")

    async def only_the_last_is_left():  # it counts beside the one that it replaces while it is staged
        assert await second.next(f"{name}-long") == []
        return (await second.status(f"{name}-long"))["backlog"] == 1

    await eventually(only_the_last_is_left)
    assert await take_id(second, name) == ("e2", 1)


@feature
async def notbefore(first, name):
    await queue(first, name)
    await first.publish(name, id="late", notbefore="1h")
    await first.publish(name, id="soon", notbefore=f"{SOON}s")
    second = yield []
    assert await take_id(second, name) == ("soon", 1)
    assert (await second.next(name), (await second.status(name))["backlog"]) == ([], 1)


@feature
async def pause(first, name):
    await queue(first, name, 2, max_backlog=2)
    (await first.post(f"/v1/subscriptions/{name}/pause")).ok()
    second = yield paths_of(name)
    assert await second.next(name) == []
    (await second.post(f"/v1/subscriptions/{name}/resume")).ok()
    assert await second.work_off(name) == ["e0", "e1"]


@feature
async def breaker(first, name):
    for subscription, cooldown, failures in ((f"{name}-open", "1h", 1), (f"{name}-half", "1h", 2), (name, SOON, 1)):
        await queue(first, subscription, 1, breaker={"failures": failures, "cooldown": cooldown})
        await first.nack(await first.take(subscription), delay=0)
    second = yield paths_of(f"{name}-open")
    assert await second.next(f"{name}-open") == []
    await second.nack(await second.take(f"{name}-half"))
    assert (await second.status(f"{name}-half"))["breaker_state"] == "open"
    assert await take_id(second, name) == ("e0", 2)
    assert (await second.status(name))["breaker_state"] == "closed"


@feature
async def dead_letters(first, name):
    await queue(first, name, 2, max_attempts=1)
    for delivery in await first.next(name, max=2):
        await first.nack(delivery, error="No.")
    second = yield paths_of(name)
    retried, dropped = await second.dead(subscription=name)
    (await second.post(f"/v1/dead/{retried['id']}/retry")).ok()
    (await second.delete(f"/v1/dead/{dropped['id']}")).ok()
    assert await take_id(second, name) == ("e0", 1)
    assert await second.dead(subscription=name) == []


@feature
async def leases(first, name):
    path, hour = f"/v1/leases/{name}", {"ttl": "1h"}
    await queue(first, name, 1)
    delivery = await first.take(name)
    held = (await first.post(path, hour)).ok()
    (await first.post(f"{path}-short", {"ttl": SOON})).ok()
    for tie in ({"delivery": delivery["id"]}, {}):
        (await first.post(f"{path}-shared", hour | {"permits": 2} | tie)).ok()
    second = yield [path, f"{path}-shared"]
    (await second.post(path)).problem(409, "lease_held")
    (await second.post(f"{path}/renew", {"token": held["token"]})).ok()
    (await second.put(f"/v1/state/{name}/k", {"value": 1, "lease": {"name": name, "token": held["token"]}})).ok()
    assert (await second.post(f"{path}/release", {"token": held["token"]})).ok()["released"]
    assert (await second.post(path)).ok()["fence"] > held["fence"]
    (await second.post(f"{path}-shared", {"permits": 2})).problem(409, "lease_held")
    await second.ack(delivery)
    (await second.post(f"{path}-shared", {"permits": 2})).ok()
    (await second.post(f"{path}-shared", {"permits": 2})).problem(409, "lease_held")
    (await second.post(f"{path}-short", {"wait": 20})).ok()


@feature
async def once(first, name):
    done, running, unknown, free = paths = [f"/v1/once/{name}-{it}" for it in ("done", "running", "unknown", "free")]
    tokens = {it: (await first.post(it, {"ttl": 0.1 if it == unknown else "1h"})).ok()["token"] for it in paths}
    (await first.post(f"{done}/done", {"token": tokens[done], "result": {"receipt": 981}})).ok()
    (await first.post(f"{free}/release", {"token": tokens[free]})).ok()
    (await first.post(unknown, {"wait": 20})).problem(409, "outcome_unknown")
    second = yield [done, running, unknown]
    assert (await second.post(done)).json["result"] == {"receipt": 981}
    (await second.post(running)).problem(409, "in_progress")
    (await second.post(f"{running}/done", {"token": tokens[running]})).ok()
    (await second.post(running)).problem(409, "already_done")
    (await second.post(unknown)).problem(409, "outcome_unknown")
    (await second.post(unknown, {"retry": True})).ok()
    (await second.post(free)).ok()


@feature
async def budgets(first, name):
    path, limits = f"/v1/budgets/{name}", {it: {"rate": 1, "per": "1d", "burst": 10} for it in ("requests", "tokens")}
    (await first.put(path, {"limits": limits})).ok()
    await queue(first, name, 1, budget=name)
    ticket = (await first.post(f"{path}/take", {"cost": {"tokens": 8}})).ok()["ticket"]
    (await first.post(f"{path}/pause", {"for": "1h"})).ok()
    second = yield [path, *paths_of(name)]
    assert await second.next(name) == []
    (await second.post(f"{path}/resume")).ok()
    (await second.post(f"{path}/take", {"cost": {"tokens": 3}})).problem(429, "budget_exhausted")
    assert await take_id(second, name) == ("e0", 1)
    settled = (await second.post(f"{path}/settle", {"ticket": ticket, "cost": {"tokens": 5}})).ok()
    assert settled == settled | {"duplicate": False, "remaining": {"requests": 9, "tokens": 5}}


@feature
async def runs(first, name):
    await queue(first, name)
    tasks = {it: {"to": name} for it in ("done", "running", "failed")} | {
        "manual": {"manual": True},
        "skipped": {"to": name, "needs": ["failed"]},
        "waiting": {"to": name, "needs": ["done", "running", "manual"]},
    }
    await submit(first, tasks, name, input={"topic": "tides"}, deadline="1h")
    taken = {it["event"]["task"]: it for it in [await first.take(name) for _ in range(3)]}
    await first.ack(taken["done"], result=1, tasks={"ready": {"to": name, "needs": ["done"]}})
    await first.nack(taken["failed"], outcome="dead", error="No.")
    await submit(first, {"never": {"manual": True}}, f"{name}-late", deadline=SOON)
    assert all(task == state for task, state in (await states(first, name)).items() if task != "manual")
    second = yield [f"/v1/runs/{name}", f"/v1/runs/{name}/tasks/done", *paths_of(name)[1:]]
    (await second.post("/v1/runs", {"id": name, "tasks": tasks, "input": {"topic": "tides"}, "deadline": "1h"})).ok(200)
    assert name in [it["run"] for it in (await second.get("/v1/approvals")).ok()["approvals"]]
    await second.ack(taken["running"], result=2)
    (await second.post(f"/v1/runs/{name}/tasks/manual/resolve", {"result": 3})).ok()
    (await second.post(f"/v1/runs/{name}/retry")).ok()
    for _ in ("ready", "waiting", "failed", "skipped"):
        delivery = await second.take(name)
        taken[delivery["event"]["task"]] = delivery
        await second.ack(delivery)
    assert taken["waiting"]["results"] == {"done": 1, "running": 2, "manual": 3}
    assert taken["waiting"]["input"] == {"topic": "tides"}
    assert (await show(second, name, wait=20))["state"] == "done"
    assert (await show(second, f"{name}-late", wait=20))["state"] == "failed"


@feature
async def jobs(first, name):
    await queue(first, name)
    await submit(first, {"parked": {"to": name}}, name)
    await first.ack(await first.take(name), job={"provider": "openai", "id": name, "kind": "batch", "sla": "1h"})
    await register(first, f"{name}-polled", kind="batch", sla=SOON)
    (await hook(first, ended(f"{name}-early"))).ok()
    second = yield [f"/v1/jobs/openai/{name}", f"/v1/runs/{name}", *paths_of(name)]
    (await hook(second, ended(name))).ok()
    assert (await show(second, name, wait=20))["tasks"]["parked"]["result"]["outcome"] == "succeeded"
    await register(second, f"{name}-early", kind="batch", sla="1h")
    assert (await job(second, f"{name}-early", wait=30))["via"] == "webhook"
    assert (await job(second, f"{name}-polled", wait=30))["via"] == "poll"


@feature
async def state(first, name):
    path, space = f"/v1/state/{name}", f"/v1/spaces/{name}"
    (await first.put(space, {"mode": "push", "history": 50, "announce": True})).ok()
    (await first.put(f"{path}/k", {"value": {"n": 1}, "ttl": "1h"})).ok()
    cursor = (await first.get(f"/v1/watch/{name}", after=0)).ok()["cursor"]
    (await first.call("PATCH", f"{path}/k", {"incr": {"n": 1}, "add": {"seen": ["a"]}})).ok()
    (await first.put(f"{path}/deleted", {"value": 1})).ok()
    (await first.delete(f"{path}/deleted")).ok()
    (await first.put(f"{path}-short/k", {"value": 1, "ttl": SOON})).ok()
    second = yield [space, path, f"{path}/k/history", f"{path}/k?at=1", f"{path}/deleted/history"]
    (await second.put(f"{path}/k", {"value": 0, "if_revision": 1})).problem(412, "revision_mismatch")
    patch = {"incr": {"n": 1}, "add": {"seen": ["a", "b"]}, "if_revision": 2}
    assert (await second.call("PATCH", f"{path}/k", patch)).ok()["revision"] == 5
    assert (await second.get(f"{path}/k")).ok()["value"] == {"n": 3, "seen": ["a", "b"]}
    changes = (await second.get(f"/v1/watch/{name}", after=cursor)).ok()["changes"]
    assert [it["revision"] for it in changes] == [2, 3, 4, 5]
    (expired,) = (await second.get(f"/v1/watch/{name}-short", after=1, wait=20)).ok()["changes"]
    assert expired["expired"]


@feature
async def schemas(first, name):
    path, schema = f"/v1/schemas/{name}", {"type": "object", "required": ["n"]}
    (await first.put(f"{path}/1.0.0", schema)).ok()
    second = yield [path, f"{path}/1.0.0"]

    async def is_refused():
        return (await second.post("/v1/events", {"type": name, "data": {}})).json.get("code") == "schema_violation"

    await eventually(is_refused)
    await second.publish(name, data={"n": 1})
    (await second.put(f"{path}/1.1.0", {"type": "string"})).problem(409, "schema_incompatible")
    (await second.put(f"{path}/1.1.0", schema | {"description": "More."})).ok()


@feature
async def artifacts(first, name):
    content = name.encode() * 50_000
    await queue(first, name)
    uploaded = (await first.post("/v1/artifacts", content)).ok()
    await first.publish(name, artifacts=[uploaded["uri"]])
    second = yield []
    assert (await second.get(uploaded["url"])).body == content
    delivery = await second.take(name)
    assert (await second.get(delivery["artifacts"][0]["url"])).body == content
    await second.ack(delivery, emit=[{"type": "done", "artifacts": [uploaded["uri"]]}])
    assert (await second.post("/v1/artifacts", content)).ok()["uri"] == uploaded["uri"]


@feature
async def receipts(first, name):
    await queue(first, name, 2)
    calls = [
        ("PATCH", f"/v1/state/{name}/k", {"incr": {"n": 1}}),
        ("POST", f"/v1/leases/{name}", {"ttl": "1h"}),
        ("POST", f"/v1/once/{name}", {}),
        ("POST", f"/v1/subscriptions/{name}/next", None),
        ("PUT", f"/v1/budgets/{name}", {"limits": {"requests": {"rate": 1, "per": "1d"}}}),
        ("POST", f"/v1/budgets/{name}/take", {}),
    ]
    answers = [await first.call(*call, {"Idempotency-Key": name}) for call in calls]
    second = yield []
    for call, answer in zip(calls, answers, strict=True):
        # A release repeats an answer without the fields that were added after it.
        known = {field: it for field, it in answer.ok().items() if field not in ("paused_by", "pause_id")}
        assert list(lost(known, (await second.call(*call, {"Idempotency-Key": name})).ok(), call[1])) == []
    assert (await second.get(f"/v1/state/{name}/k")).ok()["value"] == {"n": 1}


@feature
async def audit(first, name):
    await first.publish(name, id="before", run=name)
    assert (await first.get("/v1/audit", run=name, wait=20)).ok()["records"]
    head = (await first.get("/v1/audit/verify")).ok()["head"]
    second = yield [f"/v1/audit?run={name}"]
    await second.publish(name, id="after", run=name)

    async def has_both():
        return len((await second.get("/v1/audit", run=name)).ok()["records"]) == 2

    await eventually(has_both)
    assert (await second.get("/v1/audit/verify", head=head)).ok()["problems"] == []


def _comparable(view):
    """Lists become tables, so that their items may gain fields too."""
    if isinstance(view, list):
        return dict(enumerate(map(_comparable, view))) | {"length": len(view)}
    if isinstance(view, dict):
        return {key: _comparable(it) for key, it in view.items() if key not in _CHANGING}
    return view


class InFlight:
    """Every feature, under names that begin with `prefix`."""

    def __init__(self, first, prefix):
        self._first = first
        self._features = [function(first, f"{prefix}-{function.__name__}") for function in FEATURES]

    async def views_at(self, sidecar):
        return {path: _comparable((await sidecar.get(path)).ok()) for path in self._paths}

    async def begin(self):
        # One by one: so many new subscriptions at once may get a 503, `stale_definitions`.
        self._paths = [path for steps in self._features for path in await anext(steps)]
        self.views = await self.views_at(self._first)
        return self

    async def finish(self, second):
        async def finish(steps):
            try:
                await steps.asend(second)
            except StopAsyncIteration:
                return
            raise AssertionError(f"{steps.__name__} yields twice")

        # Let all end, so that the failure of one is not buried under those of the others' teardown.
        for failure in await asyncio.gather(*map(finish, self._features), return_exceptions=True):
            if failure:
                raise failure
