"""The agents in examples/socket."""

import pytest

from tests.clients.programs import NODE
from tests.harness.waiting import eventually

AGENTS = [
    ".venv/bin/python examples/socket/agent.py",
    pytest.param(f"{NODE} examples/socket/agent.mjs", marks=pytest.mark.tools),
]


@pytest.mark.parametrize("command", AGENTS, ids=["python", "javascript"])
async def test_it_counts_each_note_nacks_a_bad_one_and_exits_with_its_sidecar(fleet, terminal, command):
    sidecar = await fleet.start(api_token="a-long-enough-token")
    await sidecar.subscribe("counter", ["note.written"], max_attempts=1)
    await sidecar.publish("note.written", id="bad", data=7)
    await sidecar.publish_many(30, "note.written", data={"text": "three short words"})

    agent = terminal(command, SIDECAR_URL=sidecar.url, SIDECAR_API_TOKEN="a-long-enough-token")

    await sidecar.until_status("counter", 60, backlog=0, in_flight=0, dead=1)
    counted = await eventually(lambda: all_counted(sidecar))
    assert [it["data"] for it in counted] == [3] * 30
    await sidecar.stop()
    await agent.ends(1)


async def all_counted(sidecar):
    events = await sidecar.events(types="note.counted")
    return events if len(events) >= 30 else None
