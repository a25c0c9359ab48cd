"""Judges the regions by the clerks' own records, the stand-in's, and what each region holds at the end."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from sidecar.cli.demo.regions.clerk import Diary, Turn
from sidecar.cli.demo.regions.world import CUT_OFF, HOME, NEAR, PLACES, REGIONS
from sidecar.cli.demo.verdict import Check, Evidence, judge_run, leftovers, unless

LEAST_FILED = 5  # by each region, during the cut


class Cut(NamedTuple):
    began: float
    ended: float
    links: list[Any]  # as the region that was cut off saw them, at the end
    calls: int  # that its task made to the model meanwhile

    def filed(self, diary: Diary) -> int:
        return sum(self.began < published and acked < self.ended for published, acked in diary.filed)

    def answers(self, diary: Diary) -> list[int]:
        return [it.status for it in diary.turns if self.began < it.asked and it.answered < self.ended]


@dataclass
class WorldEvidence(Evidence):
    diaries: dict[str, Diary] = field(default_factory=dict)
    tallies: dict[str, Any] = field(default_factory=dict)  # the global key, as each region has it
    cut: Cut = Cut(0, 0, [], 0)  # noqa: RUF009


def judge(evidence: WorldEvidence) -> list[Check]:
    notes, grants = sum(it.published for it in evidence.diaries.values()), len(_holds(evidence))
    filed = evidence.cut.filed(evidence.diaries[CUT_OFF])
    return [
        *judge_run(evidence),
        Check("Each task was worked once, in its region, and no call escaped the cap at home", _tasks(evidence)),
        Check(f"Every region got each of the {notes} events once, in its origin's order", _events(evidence)),
        Check(f"The global counter is {notes} and the set has every note, in every region", _tallies(evidence)),
        Check(f"The lease never had two holders in {grants} grants, and was a 503 in {CUT_OFF}", _lease(evidence)),
        Check(f"Work went on everywhere during the cut: {CUT_OFF} handled {filed} events", _local_work(evidence)),
        Check("Nothing is left waiting, claimed or dead", leftovers(evidence)),
    ]


def _tasks(evidence: WorldEvidence) -> list[str]:
    run = evidence.run
    places = {task: (run["tasks"].get(task, {}).get("agent") or "").partition("@")[2] or HOME for task in PLACES}
    return [
        *(f"{task} was worked in {place}" for task, place in places.items() if place != PLACES[task]),
        *unless(sorted(evidence.acks) == sorted(run["tasks"]), f"agents finished {', '.join(evidence.acks)}"),
        *unless(run["usage"]["usd"] <= run["max_cost"], f"the run has spent ${run['usage']['usd']}"),
        *unless(not evidence.cut.calls, f"{CUT_OFF} made {evidence.cut.calls} calls while the cap was out of reach"),
    ]


def _events(evidence: WorldEvidence) -> list[str]:
    return [
        f"{region} got from {origin}, of {sender.published} events: {numbers}"
        for region, diary in evidence.diaries.items()
        for origin, sender in evidence.diaries.items()
        if (numbers := [number for it, number in diary.received if it == origin]) != list(range(sender.published))
    ]


def _tallies(evidence: WorldEvidence) -> list[str]:
    notes = sorted(f"{region}-{number}" for region, it in evidence.diaries.items() for number in range(it.published))
    return [
        fault
        for region, tally in evidence.tallies.items()
        for fault in unless(tally["count"] == len(notes), f"{region} counts {tally['count']}")
        + unless(sorted(tally["notes"]) == notes, f"{region} differs in {sorted({*notes} ^ {*tally['notes']})}")
    ]


def _holds(evidence: WorldEvidence) -> list[tuple[str, Turn]]:
    return [(region, turn) for region, it in evidence.diaries.items() for turn in it.turns if turn.status == 200]


def _lease(evidence: WorldEvidence) -> list[str]:
    holds, (near, cut_off) = _holds(evidence), (evidence.cut.answers(evidence.diaries[it]) for it in (NEAR, CUT_OFF))
    return [
        *(
            f"{one} and {other} held it at once"
            for (one, its), (other, others) in combinations(holds, 2)
            if max(its.answered, others.answered) < min(its.held_until, others.held_until)
        ),
        *(f"{region} never held it" for region in REGIONS if region not in dict(holds)),
        *unless(200 in near, f"{NEAR} did not get it during the cut"),
        *unless(set(cut_off) == {503}, f"during the cut, {CUT_OFF} was answered {cut_off}"),
    ]


def _local_work(evidence: WorldEvidence) -> list[str]:
    cut = evidence.cut
    return [
        *unless(cut.links and not any(it["connected"] for it in cut.links), f"{CUT_OFF} was not cut off"),
        *(
            f"{it} handled {cut.filed(diary)}"
            for it, diary in evidence.diaries.items()
            if cut.filed(diary) < LEAST_FILED
        ),
    ]
