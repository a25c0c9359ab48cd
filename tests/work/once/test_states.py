import asyncio

from tests.harness.faults import until_audited
from tests.harness.relay import Relay, script
from tests.work.leases.calls import seconds
from tests.work.once.calls import claim, done, fall_silent, path, release, state, until_state


async def test_of_many_callers_exactly_one_may_act(sidecar, other):
    replies = await asyncio.gather(*(it.post(path(), {"retry": True}) for it in [sidecar, other] * 25))

    assert sorted(reply.json.get("code", "") for reply in replies) == ["", *["in_progress"] * 49]
    shown = (await other.get(path())).ok()
    assert round(seconds(shown["expires_at"]) - seconds(shown["claimed_at"])) == 15 * 60
    assert "token" not in shown


async def test_the_first_result_stands(sidecar, other):
    token = await claim(sidecar)

    assert (await done(other, token, "first")).ok() == {"duplicate": False}
    assert (await done(other, token, "second")).ok() == {"duplicate": True}
    assert await release(sidecar, token) is False

    refusal = await other.post(path(), {"retry": True, "wait": 30})
    refusal.problem(409, "already_done")
    assert refusal.json["result"] == "first"


async def test_a_release_lets_the_next_caller_claim_and_voids_the_token(sidecar, other):
    token = await claim(sidecar)

    assert [await release(other, "guess"), await release(other, token)] == [False, True]

    (await done(sidecar, token)).problem(404)
    await claim(other)
    (await done(sidecar, token)).problem(409, "in_progress")


async def test_silence_leaves_the_outcome_unknown_until_a_late_done(sidecar, other):
    token = await fall_silent(sidecar)
    (await other.post(path(), {"wait": 30})).problem(409, "outcome_unknown")

    (await done(sidecar, token, 7)).ok()

    assert (await other.post(path())).json["result"] == 7


async def test_of_many_retries_one_takes_over_from_the_silent_claimant(sidecar, other):
    silent = await fall_silent(sidecar)

    replies = await asyncio.gather(*(it.post(path(), {"retry": True}) for it in [sidecar, other] * 10))

    assert sorted(reply.status for reply in replies) == [200] + [409] * 19
    (await done(sidecar, silent)).problem(409, "in_progress")
    assert await release(sidecar, silent) is False


async def test_a_retry_whose_reply_is_lost_leaves_the_outcome_unknown(fleet, sidecar):
    silent = await fall_silent(sidecar)
    async with Relay(fleet.redis) as relay:
        wired = await fleet.start(redis_url=relay.url)
        trap = relay.trap(script("claim_once"), b"")
        retrying = asyncio.create_task(wired.post(path(), {"retry": True}))
        await trap.sprung()

        relay.cut()

        (await retrying).problem(503)
        (await sidecar.post(path(), {"wait": 30})).problem(409, "outcome_unknown")
    assert [it["agent"] for it in (await sidecar.get("/v1/once", state="unknown")).ok()["once"]] == ["first"]
    (await done(sidecar, silent)).ok()


async def test_a_key_is_forgotten_after_keep(fleet, sidecar):
    await done(sidecar, await claim(sidecar, "usual"), key="usual")
    await done(sidecar, await claim(sidecar, "done", keep="100ms"), key="done")
    await claim(sidecar, "silent", ttl="1ms", keep="100ms")

    for key in ("done", "silent"):
        await until_state(sidecar, "absent", key)
        await claim(sidecar, key)
    assert await state(sidecar, "usual") == "done"
    async with fleet.redis_client() as redis:
        assert round(await redis.ttl(fleet.key("once:usual")) / 86400) == 30


async def test_a_repeated_write_gets_the_first_answer(fleet, sidecar, other):
    replica, headers = await fleet.start("first"), {"Idempotency-Key": "k"}

    async def twice(target, body=None):
        first, second = [(await it.post(target, body, headers=headers)).ok() for it in (sidecar, replica)]
        assert first == second
        return first

    token = (await twice(path()))["token"]
    (await other.post(path(), headers=headers)).problem(409, "in_progress")
    assert await twice(path(verb="release"), {"token": token}) == {"released": True}
    assert await twice(path(verb="done"), {"token": await claim(sidecar)}) == {"duplicate": False}


async def test_every_transition_is_audited_without_the_result(fleet, sidecar, other):
    await release(sidecar, await claim(sidecar))
    await claim(sidecar, ttl="50ms")
    await until_audited(fleet, "once.unknown")  # although nobody has asked
    await done(other, await claim(other, retry=True), "private")

    await until_audited(fleet, "once.done")

    records = [record for record in await fleet.audit() if record.get("key") == "it"]
    actions = ["claimed", "released", "claimed", "unknown", "claimed", "done"]
    assert [record["action"] for record in records] == [f"once.{action}" for action in actions]
    assert [record["agent"] for record in records] == ["first"] * 4 + ["second"] * 2
    assert "private" not in str(records)
