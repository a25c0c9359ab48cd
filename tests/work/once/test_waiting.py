import asyncio

import pytest

from tests.work.leases.contests import Once
from tests.work.once.calls import claim, done, path, release

RESULT = '{"z": 1.10, "a": [12345678901234567890123, 1e400, -0.0, {}, []],\n "é": "\\u0000\\ud83d\\ude00☃/"}'.encode()


@pytest.mark.parametrize("keep", ["30d", "1ms"])
async def test_all_waiters_get_the_first_result_byte_for_byte(fleet, sidecar, other, keep):
    token = await claim(sidecar, keep=keep)
    waiters = await Once(fleet).line_up(sidecar, 20) + await Once(fleet).line_up(other, 20)

    (await sidecar.post(path(verb="done"), b'{"token": "%b", "result": %b}' % (token.encode(), RESULT))).ok()

    for reply in await asyncio.gather(*waiters):
        reply.problem(409, "already_done")
        assert b'"result":' + RESULT in reply.body


async def test_after_a_release_the_first_waiter_acts_and_the_rest_get_its_result(fleet, sidecar, other):
    token = await claim(sidecar)
    first, *rest = await Once(fleet).line_up(other) + await Once(fleet).line_up(sidecar, 5)

    await release(sidecar, token)
    await done(other, (await first).ok()["token"], "second try")

    assert [(await waiter).json["result"] for waiter in rest] == ["second try"] * 5


@pytest.mark.parametrize("keep", ["30d", "1ms"])
async def test_waiters_learn_that_the_claimant_has_fallen_silent(fleet, sidecar, other, keep):
    token = await claim(sidecar)
    (claimant,) = await Once(fleet).line_up(sidecar, ttl="300ms", keep=keep)
    waiters = await Once(fleet).line_up(other, 5)

    await release(sidecar, token)

    (await claimant).ok()
    for waiter in waiters:
        (await waiter).problem(409, "outcome_unknown")


async def test_of_waiters_that_would_retry_only_one_does(fleet, sidecar, other):
    await claim(sidecar, ttl="300ms")

    async def act(caller):
        reply = await caller.post(path(), {"wait": 50, "retry": True})
        if reply.status == 200:
            await done(caller, reply.json["token"], "mine")
        return reply.json.get("result", "acted")

    assert sorted(await asyncio.gather(*map(act, [sidecar, other] * 5))) == ["acted"] + ["mine"] * 9
