import re
import signal

import pytest

from sidecar.cli.demo.regions.clerk import Diary, Turn
from sidecar.cli.demo.regions.verdict import Cut, WorldEvidence, judge
from sidecar.cli.demo.regions.world import REGIONS
from tests.cli.running import has_ended
from tests.cli.test_demo import right_evidence
from tests.harness.client import Client
from tests.harness.faults import insist
from tests.harness.waiting import eventually


async def test_three_regions_outlast_a_cut_and_go_on_for_the_dashboard(bare_cli, binaries, tmp_path):
    demo = await bare_cli.start("demo", "--regions", "--ui")
    await demo.says("Ctrl-C ends it", timeout=150)
    processes = demo.descendants()
    assert all(it in demo.out for it in ("cuts sao off", "the lease: 503", "Nothing lost and nothing done twice"))
    assert int(re.search(r"reaches sao in (\d+) ms", demo.out)[1]) >= 140
    client = Client(re.search(r"That of sao is at (\S+)/ui", demo.out)[1])
    async with client.session:
        assert (await insist(lambda: client.get("/v1/regions"))).ok()["region"] == "sao"
    await demo.stop(signal.SIGINT, 130)
    await eventually(lambda: all(map(has_ended, processes)))
    assert list((tmp_path / "data").iterdir()) == []
    assert "Traceback" not in demo.err


def right_world():
    """The cut lasts from second 10 to second 30."""
    evidence = WorldEvidence(**vars(right_evidence()), cut=Cut(10, 30, [{"connected": False}] * 2, calls=0))
    evidence.run["tasks"]["backoff"]["agent"] = "researcher@sin"
    evidence.run["tasks"]["idempotency"]["agent"] = "researcher@sao"
    notes = [(region, number) for number in range(10) for region in REGIONS]
    for place, region in enumerate(REGIONS):
        during = Turn(11, 12, 503) if region == "sao" else Turn(11, 12 + place, 200, 13 + place)
        turns = [Turn(0, place, 200, place + 1), during]
        evidence.diaries[region] = Diary(10, list(notes), [(11, 12)] * 10, turns)
        evidence.tallies[region] = {"count": 30, "notes": [f"{origin}-{number}" for origin, number in notes]}
    return evidence


SPOILERS = {
    "a task in the wrong region": lambda it: it.run["tasks"]["backoff"].update(agent="researcher"),
    "a task that was finished twice": lambda it: it.acks.append("backoff"),
    "a passed cap": lambda it: it.run.update(max_cost=0.001),
    "a call past the cap's reach": lambda it: setattr(it, "cut", it.cut._replace(calls=1)),
    "a lost event": lambda it: it.diaries["fra"].received.pop(),
    "a doubled event": lambda it: it.diaries["fra"].received.append(("sao", 9)),
    "events out of order": lambda it: it.diaries["sin"].received.reverse(),
    "a wrong count": lambda it: it.tallies["sao"].update(count=31),
    "a lost member": lambda it: it.tallies["sin"]["notes"].pop(),
    "two holders": lambda it: it.diaries["sao"].turns.append(Turn(0, 0.5, 200, 0.7)),
    "a grant across the cut": lambda it: it.diaries["sao"].turns.append(Turn(20, 21, 200, 22)),
    "no refusal": lambda it: it.diaries["sao"].turns.pop(),
    "a lease that the cut blocked": lambda it: it.diaries["sin"].turns.pop(),
    "a region that never held it": lambda it: it.diaries["sao"].turns.pop(0),
    "work that waited for the link": lambda it: setattr(it.diaries["sao"], "filed", [(11, 31)] * 10),
    "a cut that cut nothing": lambda it: it.cut.links[0].update(connected=True),
    "a dead letter": lambda it: it.subscriptions[0].update(dead=1),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_the_check_fails_on(spoiler):
    evidence = right_world()
    assert [check for check in judge(evidence) if check.faults] == []
    SPOILERS[spoiler](evidence)
    assert len([check for check in judge(evidence) if check.faults]) == 1
