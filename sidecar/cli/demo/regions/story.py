"""What happens to the three regions, in order."""

import math
import time
from typing import Any

from sidecar.cli.demo.cast import DemoError, Member, Report
from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.regions.clerk import SPACE, SUBSCRIPTION, TALLY, Clerk
from sidecar.cli.demo.regions.encore import WorldEncore
from sidecar.cli.demo.regions.verdict import LEAST_FILED, Cut, WorldEvidence, judge
from sidecar.cli.demo.regions.world import CUT_OFF, HOME, NEAR, PLACES, SENT, World
from sidecar.cli.demo.script import SUBJECTS
from sidecar.cli.demo.story import Story
from sidecar.cli.demo.verdict import Check

_CAP = 0.05
_CUT_TASK = SUBJECTS[-1]  # its agent waits after the second call, for the cut
_CUT_SECONDS = 6
_LOOK_SECONDS = 0.25  # between two questions to every region


class WorldStory(Story):
    further = "docs/guides/regions.md links regions of your own."
    _evidence: WorldEvidence

    def __init__(self, world: World, narrator: Narrator) -> None:
        super().__init__(world, narrator)
        self._world = world
        self._clerks = {region: Clerk(region, member.port) for region, member in world.carriers.items()}
        self._evidence = WorldEvidence(diaries={region: clerk.diary for region, clerk in self._clerks.items()})
        self._waiting: Member | None = None

    def set_up(self) -> None:
        super().set_up()
        for member in self._world.carriers.values():
            self._ask("PATCH", f"/v1/subscriptions/{SUBSCRIPTION}", {"types": [SENT]}, member)
            self._ask("PUT", f"/v1/spaces/{SPACE}", {"scope": "global"}, member)
        self._follow(self._is_quiet, _LOOK_SECONDS)
        if time.monotonic() > self._deadline:
            raise DemoError(f"The regions have not reached each other: {self._links(HOME)}")

    def play(self) -> WorldEvidence:
        evidence = self._evidence
        self._narrator.heading(
            "Each region sends events to the others, counts them in a global key, and shares a lease"
        )
        for clerk in self._clerks.values():
            clerk.start()
        self._follow(lambda: all(any(it.held_until for it in diary.turns) for diary in evidence.diaries.values()))
        for link in self._links(HOME):
            self._narrator.step(HOME, f"reaches {link['name']} in {(link['round_trip'] or 0) * 1000:.0f} ms")
        self._submit(_CAP, regions=PLACES, hold_after={_CUT_TASK: 2})
        self._follow(lambda: self._waiting is not None)
        self._cut_and_heal()
        self._follow(self._has_ended, _LOOK_SECONDS)
        for clerk in self._clerks.values():
            clerk.rest()
        self._follow(lambda: not any(clerk.is_working for clerk in self._clerks.values()))
        self._follow(self._all_is_read, _LOOK_SECONDS)
        evidence.tallies = self._tell_counts()
        self._note_run()
        evidence.subscriptions = [it for region in self._clerks for it in self._subscriptions(region)]
        if failure := next((clerk.failure for clerk in self._clerks.values() if clerk.failure), None):
            raise failure
        return evidence

    def judge(self) -> list[Check]:
        return judge(self._evidence)

    def encore(self) -> WorldEncore:
        return WorldEncore(self._world, self._clerks.values())

    def _cut_and_heal(self) -> None:
        diaries, step = self._evidence.diaries, self._narrator.step
        self._world.cut()
        cut, calls = Cut(time.time(), math.inf, [], 0), self._calls_of_cut_task()
        step("demo", f"cuts {CUT_OFF} off from {HOME} and {NEAR}", "bold red")
        if self._waiting:
            self._waiting.let_agent_go_on()
        self._follow(lambda: bool(cut.answers(diaries[CUT_OFF])))
        step(CUT_OFF, f"asks {HOME} for the lease: {', '.join(map(str, cut.answers(diaries[CUT_OFF])[:1]))}", "yellow")
        self._follow(
            lambda: (
                time.time() > cut.began + _CUT_SECONDS
                and 200 in cut.answers(diaries[NEAR])
                and all(cut.filed(diary) >= LEAST_FILED for diary in diaries.values())
            )
        )
        self._follow(lambda: not any(it["connected"] for it in self._links(CUT_OFF)), _LOOK_SECONDS)
        links, calls = self._links(CUT_OFF), self._calls_of_cut_task() - calls
        step(CUT_OFF, f"has made {calls} more model calls, since each has to reserve against the cap in {HOME}")
        step(CUT_OFF, f"has handled {cut.filed(diaries[CUT_OFF])} events of its own meanwhile", "bold green")
        step(CUT_OFF, "holds " + " and ".join(f"{it['pending']} messages for {it['name']}" for it in links))
        self._tell_counts()
        self._evidence.cut = cut._replace(ended=time.time(), links=links, calls=calls)
        self._world.heal()
        step("demo", "heals the links", "bold green")

    def _holding(self, member: Member, report: Report) -> None:
        if self._waiting:
            member.let_agent_go_on()
        self._waiting = member

    def _called(self, member: Member, report: Report) -> None:
        if report["task"] == _CUT_TASK:
            self._tell(member, report, f"model call {report['number']}")

    def _tell(self, member: Member, report: Report, what: str, style: str = "") -> None:
        self._narrator.step(self._world.region_of(member), f"{report['task']:<13}{what}", style)

    def _tell_counts(self) -> dict[str, Any]:
        tallies = {region: self._read(region, TALLY)["value"] for region in self._clerks}
        counts = ", ".join(f"{tally['count']} in {region}" for region, tally in tallies.items())
        self._narrator.step("demo", f"the global counter is {counts}")
        return tallies

    def _calls_of_cut_task(self) -> int:
        return sum(call.prompt.startswith(_CUT_TASK) for call in list(self._world.model.calls))

    def _all_is_read(self) -> bool:
        for clerk in self._clerks.values():
            clerk.read()
        diaries = self._evidence.diaries.values()
        published = sum(diary.published for diary in diaries)
        return all(len(diary.received) >= published for diary in diaries) and self._is_quiet()

    def _is_quiet(self) -> bool:
        links = [link for region in self._clerks for link in self._links(region)]
        return len(links) == len(self._world.links) and all(it["connected"] and not it["pending"] for it in links)

    def _links(self, region: str) -> Any:
        return self._read(region, "/v1/regions")["regions"]

    def _subscriptions(self, region: str) -> Any:
        return self._read(region, "/v1/subscriptions")["subscriptions"]

    def _read(self, region: str, path: str) -> Any:
        return self._ask("GET", path, member=self._world.carriers[region])
