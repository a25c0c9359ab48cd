"""Judges the demo by what the log and the subscriptions hold at the end."""

import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.demo.pipeline import READER, STAGES, TEXTS, WRITER


class Kill(NamedTuple):
    target: str  # "agent" or "sidecar"
    member: str
    stage: str
    item: str
    was_held: bool  # by the API's account, just before
    exit_status: int


@dataclass
class Evidence:
    events: list[Any] = field(default_factory=list)
    subscriptions: list[Any] = field(default_factory=list)
    acks: list[tuple[str, str]] = field(default_factory=list)  # the stage and item of each that was accepted
    kills: list[Kill] = field(default_factory=list)
    repeat_was_duplicate: bool = False
    late_ack_was_refused: bool = False

    def logged(self, event_type: str) -> list[Any]:
        return [event for event in self.events if event["type"] == event_type]


class Check(NamedTuple):
    claim: str
    faults: list[str]


def judge(evidence: Evidence) -> list[Check]:
    return [
        Check(
            f"Each of the {len(TEXTS)} texts passed each of the {len(STAGES)} stages exactly once", _counts(evidence)
        ),
        Check("Every result is right", _results(evidence)),
        Check("Nothing is left waiting, claimed or dead", _leftovers(evidence)),
        Check("Both kills hit held work, and another agent finished it", _kills(evidence)),
        Check("The repeated publish and the late ack changed nothing", _repeats(evidence)),
    ]


def _counts(evidence: Evidence) -> list[str]:
    types = [READER.takes, *(stage.emits for stage in STAGES.values())]
    tallies = {f"{it} events": Counter(event["subject"] for event in evidence.logged(it)) for it in types}
    # The log alone would not do: it suppresses the event of a second ack.
    tallies |= {f"acks by {it}": Counter(item for stage, item in evidence.acks if stage == it) for it in STAGES}
    return [
        f"{item} has {tally[item]} {what}"
        for what, tally in tallies.items()
        for item in sorted({*TEXTS, *tally})
        if tally[item] != int(item in TEXTS)
    ]


def _results(evidence: Evidence) -> list[str]:
    results = {event["subject"]: event["data"]["value"] for event in evidence.logged(WRITER.emits)}
    return [
        f"{item} gave {results.get(item)!r}, not {text.summary!r}"
        for item, text in TEXTS.items()
        if results.get(item) != text.summary
    ]


def _leftovers(evidence: Evidence) -> list[str]:
    found = {subscription["name"]: subscription for subscription in evidence.subscriptions}
    return [f"{name} is missing" for name in STAGES if name not in found] + [
        f"{name} has {counter} {subscription[counter]}"
        for name, subscription in found.items()
        for counter in ("backlog", "in_flight", "dead")
        if subscription[counter]
    ]


def _kills(evidence: Evidence) -> list[str]:
    targets = {kill.target for kill in evidence.kills if kill.exit_status == -signal.SIGKILL}
    faults = [f"no {target} was killed" for target in ("agent", "sidecar") if target not in targets]
    for kill in evidence.kills:
        finishers = [it["data"]["by"] for it in evidence.logged(STAGES[kill.stage].emits) if it["subject"] == kill.item]
        if not kill.was_held:
            faults.append(f"{kill.member} did not hold {kill.item}")
        elif not finishers or kill.member in finishers:
            faults.append(f"nobody took {kill.item} over from {kill.member}")
    return faults


def _repeats(evidence: Evidence) -> list[str]:
    faults = [] if evidence.repeat_was_duplicate else ["the repeat was not answered as a duplicate"]
    return faults if evidence.late_ack_was_refused else [*faults, "the late ack was not refused"]
