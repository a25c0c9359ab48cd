import asyncio

import pytest

from tests.work.runs.graphs import REVIEW, announcements, complete, show, states, submit, take_all, task

TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
EXACT = b'{"z":1.0, "a":[],"big":123456789012345678901234567890,"s":"\\u00e9/"}'


async def test_a_join_gets_its_needs_results_and_clocks(sidecar, other):
    created = await submit(sidecar, REVIEW, input={"topic": "tides"})
    assert (created["state"], created["tasks"]["draft"]["state"]) == ("running", "ready")
    waiting = asyncio.create_task(show(other, wait=50))

    await complete(other, "draft")
    middle = await complete(other, "style", "facts")
    merge = (await complete(sidecar, "merge"))["merge"]

    assert (merge["input"], merge["results"]) == ({"topic": "tides"}, {"facts": "facts", "style": "style"})
    assert (merge["event"]["type"], merge["event"]["run"]) == ("task", "r")
    assert merge["event"]["clock"] == "draft:1,facts:1,style:1"
    assert (middle["facts"]["event"]["data"], "data" in middle["style"]["event"]) == ({"focus": "facts"}, False)
    ended = await asyncio.wait_for(waiting, 8)
    assert ended["state"] == "done"
    assert {"state": "done", "attempt": 1, "agent": "first", "result": "merge"}.items() <= ended["tasks"][
        "merge"
    ].items()
    order = ["draft", "style", "facts", "merge"]
    assert await announcements(sidecar) == [*(("task.done", name) for name in order), ("run.done", None)]


async def test_an_ack_with_next_keeps_its_result_and_takes_the_task_that_it_released(sidecar):
    await submit(sidecar, {"a": task(), "b": task("a")})
    first = await sidecar.take()
    (await sidecar.settle("ack", first, {"result": "x" * 2**21}, next=0)).problem(413)

    (second,) = (await sidecar.settle("ack", first, {"result": [1]}, next=10)).ok()["deliveries"]

    assert second["results"] == {"a": [1]}


async def test_everyone_who_waits_for_the_end_is_woken(fleet, sidecar):
    sidecars = [await fleet.start(tick="1h") for _ in range(3)]
    await submit(sidecar, {"only": task()})
    waiting = asyncio.gather(*(show(it, wait=50) for it in sidecars * 3))
    assert {(await show(it, wait=0.1))["state"] for it in sidecars} == {"running"}

    await complete(sidecar, "only")

    assert {run["state"] for run in await asyncio.wait_for(waiting, 10)} == {"done"}


async def test_input_data_and_results_keep_their_bytes(sidecar):
    body = b'{"id":"r","input":%b,"tasks":{"a":{"to":"work"},"b":{"to":"work","needs":["a"],"data":%b}}}' % (
        EXACT,
        EXACT,
    )
    (await sidecar.post("/v1/runs", body)).ok(201)
    (await sidecar.settle("ack", await sidecar.take(), b'{"result":%b}' % EXACT)).ok()

    assert (await sidecar.post("/v1/subscriptions/work/next")).body.count(EXACT) == 3
    assert (await sidecar.get("/v1/runs/r")).body.count(EXACT) == 2


async def test_a_task_goes_to_its_subscription_and_no_other(sidecar):
    await sidecar.subscribe("all", [">"])
    await sidecar.subscribe(types=["review"], debounce="1h")
    await submit(sidecar, {"low": task(type="review", priority=1), "high": task(type="review", priority=9)})
    await sidecar.subscribe("later", [">"], start="all")

    assert [it["event"]["task"] for it in await sidecar.next(max=5)] == ["high", "low"]
    assert (await sidecar.work_off("all"), await sidecar.work_off("later")) == ([], [])


async def test_the_same_id_is_the_same_run_or_a_conflict(sidecar, other):
    replies = await asyncio.gather(*(it.post("/v1/runs", {"id": "r", "tasks": REVIEW}) for it in [sidecar, other] * 3))
    reordered = {"tasks": dict(reversed(REVIEW.items())), "input": None, "id": "r"}

    assert sorted(reply.status for reply in replies) == [200] * 5 + [201]
    (await other.post("/v1/runs", reordered)).ok(200)
    (await other.post("/v1/runs", {"id": "r", "tasks": REVIEW, "input": 1})).problem(409, "run_conflict")
    await complete(sidecar, "draft")


async def test_the_idempotency_key_is_the_default_id(sidecar):
    for _ in range(2):
        assert (await sidecar.post("/v1/runs", {"tasks": REVIEW}, headers={"Idempotency-Key": "k"})).ok(201)[
            "id"
        ] == "k"


async def test_a_quorum_starts_the_join_once_and_the_rest_run_on(sidecar):
    await submit(sidecar, {**{name: task() for name in "abcd"}, "vote": task(*"abcd", quorum=2)})
    voters = await take_all(sidecar, 4)
    await sidecar.nack(voters["a"], outcome="dead")
    for name in "db":
        await sidecar.ack(voters[name], result=name)
    await sidecar.nack(await sidecar.take(), delay=0)
    await sidecar.ack(voters["c"], result="late")

    vote = (await complete(sidecar, "vote"))["vote"]

    assert (vote["results"], vote["event"]["clock"]) == ({"b": "b", "d": "d"}, "b:1,d:1")
    assert (await show(sidecar))["state"] == "done"


async def test_an_ack_adds_tasks_that_may_need_old_and_new_ones(sidecar, other):
    await submit(sidecar, {"early": task(), "plan": task("early")})
    await complete(sidecar, "early")
    added = {"x": task("plan"), "y": task(), "join": task("x", "y", "early")}
    plan = await sidecar.take()

    assert [(await it.ack(plan, result="p", tasks=added))["duplicate"] for it in (other, sidecar)] == [False, True]

    assert (await complete(sidecar, "x", "y"))["x"]["results"] == {"plan": "p"}
    assert (await complete(sidecar, "join"))["join"]["results"] == {"x": "x", "y": "y", "early": "early"}
    assert (await show(sidecar))["state"] == "done"


@pytest.mark.parametrize(
    ("added", "status", "cause"),
    [
        ({"new": task(), "draft": task()}, 409, '"draft"'),
        ({"new": task("nobody")}, 400, '"nobody"'),
        ({"a": task("b"), "b": task("a")}, 400, "cycle"),
        ({"new": {"too": "work"}}, 400, "'tasks.new.too'"),
        ({str(number): task() for number in range(9997)}, 400, "10000"),
    ],
    ids=["name-in-use", "unknown-need", "cycle", "unknown-field", "too-many"],
)
async def test_an_ack_with_bad_tasks_changes_nothing(sidecar, added, status, cause):
    await submit(sidecar, REVIEW)
    draft = await sidecar.take()

    assert cause in (await sidecar.settle("ack", draft, {"tasks": added, "emit": [{"type": "out"}]})).problem(status)

    assert await states(sidecar) == dict.fromkeys(REVIEW, "waiting") | {"draft": "running"}
    assert await sidecar.events(types="out") == []


async def test_only_a_task_can_add_tasks(sidecar):
    await sidecar.subscribe()
    await sidecar.publish(run="r", task="forged")

    assert "not a task" in (await sidecar.settle("ack", await sidecar.take(), {"tasks": {"a": task()}})).problem(400)


async def test_emits_carry_the_runs_trace_and_the_tasks_clock(fleet, sidecar, other):
    body = {"id": "r", "tasks": {"a,b:c": task(), "next": task("a,b:c")}}
    (await sidecar.post("/v1/runs", body, headers={"traceparent": TRACE})).ok()
    await complete(sidecar, "a,b:c")

    await other.ack(await sidecar.take(), emit=[{"type": "out", "clock": "forged:1"}])

    (event,) = await sidecar.events(types="out")
    assert (event["clock"], event["run"], event["traceparent"]) == ("a%2Cb%3Ac:1,next:1", "r", TRACE)
    assert (await show(sidecar))["trace_id"] == TRACE[3:35]


@pytest.mark.parametrize(("needs", "entries"), [(256, 256), (257, None)])
async def test_a_clock_is_left_out_past_256_entries(sidecar, needs, entries):
    names = [str(number) for number in range(needs)]
    await submit(sidecar, {**{name: task() for name in names}, "join": task(*names)})
    (await sidecar.post("/v1/acks", [{"id": it["id"]} for it in (await take_all(sidecar, needs)).values()])).ok()

    join = await sidecar.take()
    await sidecar.ack(join, emit=[{"type": "out"}])

    clock = join["event"].get("clock")
    assert (clock and len(clock.split(","))) == entries
    assert "clock" not in (await sidecar.events(types="out"))[0]


async def test_a_task_whose_inputs_are_too_large_fails_and_the_view_stays_bounded(sidecar):
    names = [str(number) for number in range(34)]
    await submit(sidecar, {**{name: task() for name in names}, "join": task(*names)})

    for delivery in (await take_all(sidecar, 34)).values():
        await sidecar.ack(delivery, result="x" * 500_000)

    run = await show(sidecar, wait=10)
    assert (run["state"], run["tasks"]["join"]["error"]) == ("failed", "too_large")
    assert (run["tasks"]["33"]["result"], run["tasks"]["33"]["result_omitted"]) == (None, True)
    assert (await sidecar.get("/v1/runs/r/tasks/33")).ok()["result"] == "x" * 500_000


@pytest.mark.usefixtures("patient")
async def test_a_wide_fan_out_and_join_needs_no_caller_to_move_it_on(sidecar, other):
    names = [f"part {number}" for number in range(2500)]
    await submit(sidecar, {"split": task(), **{name: task("split") for name in names}, "join": task(*names)})
    await complete(sidecar, "split")

    parts = list((await take_all_acking(other, len(names))).values())
    join = (await complete(sidecar, "join"))["join"]

    assert (len(parts), join["results"]) == (len(names), {name: name for name in names})
    assert (await show(sidecar))["counts"]["done"] == len(names) + 2


async def take_all_acking(sidecar, count):
    taken = {}
    while len(taken) < count:
        deliveries = await sidecar.next(max=min(500, count - len(taken)), wait=10)
        assert deliveries
        (await sidecar.post("/v1/acks", [{"id": it["id"], "result": it["event"]["task"]} for it in deliveries])).ok()
        taken |= {it["event"]["task"]: it for it in deliveries}
    return taken


async def test_odd_names_are_only_names(sidecar):
    names = ["a b", "a/b", '"\\', "é😀", "%s", "1", '"state":"done"', "x" * 256]
    await submit(sidecar, {name: task(*names[:index]) for index, name in enumerate(names)}, id="r/1 {é}")

    for index, name in enumerate(names):
        assert list((await complete(sidecar, name))[name]["results"]) == names[:index]

    assert (await show(sidecar, "r/1 {é}"))["state"] == "done"


async def test_a_bad_run_is_refused_by_name_and_nothing_is_created(sidecar):
    for body, status, cause in [
        ({"tasks": {"a": task("c"), "b": task("a"), "c": task("b")}}, 400, "cycle: 'a' needs 'c' needs 'b' needs 'a'"),
        ({"tasks": {"a": task("a")}}, 400, "cycle"),
        ({"tasks": {"draft": task(), "b": task("darft")}}, 400, "'b' needs 'darft'"),
        ({"tasks": {"a": task(), "b": task("a", "a", quorum=2)}}, 400, "'quorum' of 'b'"),
        ({"tasks": {"a": task(), "b": task("a", quorum=0)}}, 400, "'tasks.b.quorum'"),
        ({"tasks": {str(number): task() for number in range(10_001)}}, 400, "10000"),
        ({"tasks": {}}, 400, "at least one"),
        ({}, 400, "tasks"),
        ({"tasks": {"a": task(), "b": None}}, 400, "'tasks.b'"),
        ({"tasks": {"a": task()}, "artifacts": ["artifact://" + "0" * 64]}, 400, "does not exist"),
        ({"tasks": {"a": {}}}, 400, "'a' needs either"),
        ({"tasks": {"a": task(manual=True)}}, 400, "'a' needs either"),
        ({"tasks": {"a\nb": task()}}, 400, "control"),
        ({"tasks": {"a": task(type="sidecar.x")}}, 400, "'tasks.a.type'"),
        ({"tasks": {"a": task(priority=10)}}, 400, "'tasks.a.priority'"),
        ({"tasks": {"a": {"to": "w", "need": []}}}, 400, "'tasks.a.needs'"),
        ({"tasks": {"a": task()}, "deadline": 0}, 400, "'deadline'"),
        ({"tasks": {"a": task(data="x" * 600_000)}}, 413, "task 'a'"),
        ({"tasks": {"a": task()}, "input": "x" * 600_000}, 413, "'input'"),
    ]:
        assert cause in (await sidecar.post("/v1/runs", body)).problem(status)

        assert ((await sidecar.get("/v1/runs")).ok()["runs"], await sidecar.events()) == ([], [])


async def test_every_task_gets_the_runs_artifacts(sidecar, other):
    uri = (await sidecar.post("/v1/artifacts", b"a report")).ok(201)["uri"]
    await submit(sidecar, {"a": task(), "b": task("a")}, artifacts=[uri])
    await sidecar.ack(await sidecar.take(), artifacts=["s3://bucket/notes"])

    report, notes = (await other.take())["artifacts"]

    assert ((await other.get(report["url"])).body, notes) == (b"a report", {"uri": "s3://bucket/notes"})


async def test_lists_of_artifacts_count_toward_the_size_of_a_tasks_inputs(sidecar):
    names = [str(number) for number in range(34)]
    await submit(sidecar, {**{name: task() for name in names}, "join": task(*names)})

    for name, delivery in (await take_all(sidecar, 34)).items():
        await sidecar.ack(delivery, artifacts=[f"s3://{name}/{number}/{'x' * 1000}" for number in range(500)])

    assert (await sidecar.get("/v1/runs/r/tasks/join")).ok()["error"] == "too_large"
