"""What makes the pipeline's agents right to copy. A relay in front of the sidecar stops each at an exact step."""

from types import SimpleNamespace

import pytest
from yarl import URL

from tests.examples.readme import AGENTS
from tests.harness.relay import Relay

SENTENCES = ["Tides turn.", "Tides also rise."]
KEYWORDS = [{"word": "tides", "count": 2}, {"word": "turn", "count": 1}, {"word": "also", "count": 1}]
LENGTHS = {"sentences": 2, "words": 5, "longest": "Tides also rise."}
REPORT = "5 words in 2 sentences.\nKeywords: tides (2), turn (1), also (1)\nLongest: Tides also rise."
# Each agent's needs with their results, and what it makes of them.
CASES = {
    "python": ({}, SENTENCES),
    "javascript": ({"sentences": SENTENCES}, KEYWORDS),
    "go": ({"sentences": SENTENCES}, LENGTHS),
    "shell": ({"keywords": KEYWORDS, "lengths": LENGTHS}, REPORT),
}


@pytest.fixture(params=[name if name == "python" else pytest.param(name, marks=pytest.mark.tools) for name in AGENTS])
def name(request):
    return request.param


def relay_to(sidecar):
    return Relay(SimpleNamespace(scheme="http", port=URL(sidecar.url).port))


async def start(terminal, name, relay):
    """The agent, once it has subscribed."""
    agent = terminal(AGENTS[name], SIDECAR_URL=relay.url)
    poll = relay.trap(b"/next")
    await agent.until(lambda: relay.accepted)
    await poll.sprung()
    poll.release()
    return agent


async def submit(sidecar, name, run, bad=False):
    needs, _ = CASES[name]
    tasks = {need: {"manual": True} for need in needs} | {"work": {"to": name, "needs": list(needs)}}
    text = 7 if bad else " ".join(SENTENCES)
    (await sidecar.post("/v1/runs", {"id": run, "input": {"text": text}, "tasks": tasks})).ok()
    for need, result in needs.items():
        (await sidecar.post(f"/v1/runs/{run}/tasks/{need}/resolve", {"result": False if bad else result})).ok()


async def outcome(sidecar, run):
    return (await sidecar.get(f"/v1/runs/{run}", wait=30)).ok()["tasks"]["work"]


async def assert_done_at_the_first_attempt(sidecar, name, run):
    task = await outcome(sidecar, run)
    assert (task["state"], task["attempt"], task["result"]) == ("done", 1, CASES[name][1])


async def test_an_agent_outlives_a_kill_of_its_sidecar_and_then_nacks_bad_input(fleet, terminal, name):
    sidecar = await fleet.spawn()
    async with relay_to(sidecar) as relay:
        agent = await start(terminal, name, relay)
        ack = relay.trap(b"/ack")
        await submit(sidecar, name, "held")
        await ack.sprung()

        sidecar.kill()
        relay.cut()
        await agent.says("waiting for the sidecar")
        sidecar.launch()
        await sidecar.until_ready()
        await assert_done_at_the_first_attempt(sidecar, name, "held")

        await sidecar.subscribe(name, types=[], max_attempts=1)
        await submit(sidecar, name, "bad", bad=True)
        task = await outcome(sidecar, "bad")
        assert task["state"] == "failed"
        assert " must " in task["error"]

        await submit(sidecar, name, "good")
        await assert_done_at_the_first_attempt(sidecar, name, "good")


async def test_an_agent_repeats_its_ack_after_a_503(fleet, terminal, name):
    async with Relay(fleet.redis) as redis:
        sidecar = await fleet.start(redis_url=redis.url)
        async with relay_to(sidecar) as relay:
            agent = await start(terminal, name, relay)
            ack = relay.trap(b"/ack")
            await submit(sidecar, name, "held")
            await ack.sprung()

            redis.block()
            await sidecar.until_closed()
            ack.release()
            await agent.says("waiting for the sidecar")
            redis.unblock()

            await sidecar.until_ready()
            await assert_done_at_the_first_attempt(sidecar, name, "held")
        await sidecar.stop()


async def test_an_agent_drops_lost_work_and_nacks_a_refused_result(sidecar, terminal, name):
    async with relay_to(sidecar) as relay:
        agent = await start(terminal, name, relay)
        ack = relay.trap(b"/ack")
        await submit(sidecar, name, "cancelled")
        await ack.sprung()
        (await sidecar.post("/v1/runs/cancelled/cancel")).ok()
        ack.release()
        await agent.says("dropping the work")

        await sidecar.subscribe(name, types=[], max_attempts=1)
        relay.rewrites[b'"result"'] = b'"resulx"'
        await submit(sidecar, name, "refused")
        task = await outcome(sidecar, "refused")

        assert task["state"] == "failed"
        assert "invalid_request" in task["error"] + agent.output


async def test_an_agent_with_a_wrong_token_says_so_and_exits(fleet, terminal, name):
    sidecar = await fleet.start(api_token="the-right-token-for-this")

    output = await terminal(AGENTS[name], SIDECAR_URL=sidecar.url, SIDECAR_API_TOKEN="wrong").ends(1)

    assert "unauthorized" in output
