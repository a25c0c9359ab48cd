import asyncio
import random

from tests.harness.monitor import batches_of
from tests.harness.waiting import eventually
from tests.work.runs.graphs import listed, show, submit, task

SIGN = {"sign": {"manual": True}}


async def test_labels_are_only_text(sidecar):
    odd = {"a,b": " x, y:z ", "1": "", "é*": '"\n'}
    await submit(sidecar, SIGN, labels=odd)
    await submit(sidecar, SIGN, "other", labels={"a,b": "x"})

    assert (await show(sidecar))["labels"] == odd
    for name, value in odd.items():
        assert await listed(sidecar, f"{name}:{value}") == ["r"]
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": SIGN, "labels": dict(reversed(odd.items()))})).ok(200)
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": SIGN})).problem(409, "run_conflict")


async def test_bad_labels_and_filters_are_refused_by_name(sidecar):
    for labels in ({str(n): "" for n in range(17)}, {"a:b": "c"}, {"": "c"}, {"a": "x" * 257}, {"a": 1}, ["a"]):
        assert "'labels" in (await sidecar.post("/v1/runs", {"tasks": SIGN, "labels": labels})).problem(400)
    for name, value in [("label", "a"), ("label", ""), ("label", ":b"), ("since", "then"), ("until", "2030-13-01")]:
        assert f"'{name}'" in (await sidecar.get("/v1/runs", **{name: value})).problem(400)


async def test_runs_are_found_by_when_they_were_created_and_by_a_stall(fleet, sidecar):
    times = []
    for id in "abc":
        times.append((await submit(sidecar, {"a": task()} if id == "b" else SIGN, id, labels={"k": "v"}))["created_at"])
        await fleet.advance("1h")

    for labels in ([], ["k:v"]):
        assert await listed(sidecar, *labels, since=times[1]) == ["c", "b"]
        assert await listed(sidecar, *labels, until=times[1]) == ["a"]
        assert await listed(sidecar, *labels, since="150m", until="90m") == ["b"]
        assert await eventually(lambda labels=labels: listed(sidecar, *labels, stalled="true")) == ["b"]
        assert await listed(sidecar, *labels, stalled="false", limit=1) == ["c", "a"]


async def test_searches_agree_with_a_scan_while_runs_end_and_expire_and_leave_no_index(fleet):
    sidecar, rng = await fleet.start(run_retention="1h"), random.Random(1)
    choices = {"all": "x", "half": "ab", "tenth": "0123456789"}

    async def make(number):
        labels = {name: rng.choice(values) for name, values in choices.items()} | {"own": str(number)}
        await submit(sidecar, SIGN, f"r{number}", labels=labels)

    async def end(run):
        outcome = rng.choice(["done", "failed", None])
        path = f"/v1/runs/{run['id']}/" + ("tasks/sign/resolve" if outcome else "cancel")
        (await sidecar.post(path, outcome and {"outcome": outcome})).ok()

    async def check(count):
        async def all_runs():
            runs = (await sidecar.get("/v1/runs", limit=500)).ok()["runs"]
            return len(runs) == count and runs

        runs = await eventually(all_runs)
        for _ in range(30):
            labels = {name: rng.choice(runs)["labels"][name] for name in rng.sample([*choices, "own"], 2)}
            labels = dict(list(labels.items())[: rng.randint(1, 2)])
            query = {"state": rng.choice(["", "", "running", "done", "failed"]), "contains": rng.choice(["", "", "1"])}
            expected = [
                run["id"]
                for run in runs
                if labels.items() <= run["labels"].items()
                and query["state"] in ("", run["state"])
                and query["contains"] in run["id"]
            ]
            assert await listed(sidecar, *map(":".join, labels.items()), limit=37, **query) == expected
        return runs

    for first in range(0, 300, 50):
        await asyncio.gather(*map(make, range(first, first + 50)))
    await asyncio.gather(*map(end, rng.sample(await check(300), 220)))
    await check(300)
    await fleet.advance("2h")
    await asyncio.gather(*map(end, await check(80)))
    await fleet.advance("2h")

    async def is_gone():
        async with fleet.redis_client() as redis:
            return not await redis.keys(fleet.key("run[s_]*"))

    await eventually(is_gone)


async def test_a_search_does_not_read_the_runs_that_it_passes_over(own_fleet):
    sidecar = await own_fleet.start(tick="1h", watchdog_tick="1h")
    await submit(sidecar, SIGN, labels={"env": "prod", "order": "17"})
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    for first in range(0, 400, 50):
        await asyncio.gather(*(submit(sidecar, SIGN, f"r{first + n}", labels={"env": "prod"}) for n in range(50)))

    async with batches_of(own_fleet) as batches:
        assert await listed(sidecar, "env:prod", "order:17") == ["r"]
        assert await listed(sidecar, "env:prod", state="cancelled") == ["r"]

    assert sum(batch.commands for batch in batches) < 150
