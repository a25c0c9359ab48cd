"""Judges the demo by what the run, the subscriptions and the audit trail hold at the end."""

import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.cli.demo.library import ANSWER
from sidecar.cli.demo.roles import ROLES


class Kill(NamedTuple):
    target: str  # "agent" or "sidecar"
    member: str
    task: str
    was_held: bool  # by the API's account, just before
    exit_status: int


@dataclass
class Evidence:
    run: Any = None
    trail: list[Any] = field(default_factory=list)  # the run's audit records
    verification: Any = None
    subscriptions: list[Any] = field(default_factory=list)
    acks: list[str] = field(default_factory=list)  # the task of each that was accepted, by the agents' account
    kills: list[Kill] = field(default_factory=list)
    repeat_was_duplicate: bool = False
    late_ack_was_refused: bool = False

    @property
    def answer(self) -> list[str]:
        return self.run["tasks"].get("edit", {}).get("result") or []

    def recorded(self, action: str) -> list[Any]:
        return [record for record in self.trail if record["action"] == action]


class Check(NamedTuple):
    claim: str
    faults: list[str]


def judge(evidence: Evidence) -> list[Check]:
    chain, tasks = evidence.verification, len(evidence.run["tasks"])
    return [
        Check("The run is done, and its answer is the expected one", _result(evidence)),
        Check("Both kills hit held work, and another agent finished it", _kills(evidence)),
        Check("The repeated submission and the late ack changed nothing", _repeats(evidence)),
        Check("Nothing is left waiting, claimed or dead", _leftovers(evidence)),
        Check(f"The audit trail verifies: {chain['records']} records, head {chain['head']!s:.16}", _chain(chain)),
        Check(f"By the trail, each of the {tasks} tasks was completed exactly once", _counts(evidence)),
        Check("By the trail, no task was handed out before its needs were done", _order(evidence)),
    ]


def _result(evidence: Evidence) -> list[str]:
    faults = [] if evidence.run["state"] == "done" else [f"the run is {evidence.run['state']}"]
    return faults if evidence.answer == ANSWER else [*faults, f"the answer should be {ANSWER}"]


def _kills(evidence: Evidence) -> list[str]:
    targets = {kill.target for kill in evidence.kills if kill.exit_status == -signal.SIGKILL}
    faults = [f"no {target} was killed" for target in ("agent", "sidecar") if target not in targets]
    for kill in evidence.kills:
        finishers = [record["agent"] for record in evidence.recorded("task.done") if record["task"] == kill.task]
        if not kill.was_held:
            faults.append(f"{kill.member} did not hold {kill.task}")
        elif not finishers or kill.member in finishers:
            faults.append(f"nobody took {kill.task} over from {kill.member}")
    return faults


def _repeats(evidence: Evidence) -> list[str]:
    faults = [] if evidence.repeat_was_duplicate else ["the repeat was not answered as a duplicate"]
    return faults if evidence.late_ack_was_refused else [*faults, "the late ack was not refused"]


def _leftovers(evidence: Evidence) -> list[str]:
    found = {subscription["name"]: subscription for subscription in evidence.subscriptions}
    return [f"{name} is missing" for name in ROLES if name not in found] + [
        f"{name} has {counter} {subscription[counter]}"
        for name, subscription in found.items()
        for counter in ("backlog", "in_flight", "dead")
        if subscription[counter]
    ]


def _chain(verification: Any) -> list[str]:
    return [] if verification["ok"] else [problem["detail"] for problem in verification["problems"]] or ["it does not"]


def _counts(evidence: Evidence) -> list[str]:
    tallies = {
        f"{action} records": Counter(record["task"] for record in evidence.recorded(action))
        for action in ("task.done", "delivery.acked")
    }
    tallies["acks that agents saw accepted"] = Counter(evidence.acks)
    tasks = evidence.run["tasks"]
    return [
        f"{task} has {tally[task]} {what}"
        for what, tally in tallies.items()
        for task in sorted({*tasks, *tally})
        if tally[task] != int(task in tasks)
    ]


def _order(evidence: Evidence) -> list[str]:
    done_at = {record["task"]: record["seq"] for record in evidence.recorded("task.done")}
    return [
        f"{record['task']} was handed out before {need} was done"
        for record in evidence.recorded("delivery.dispatched")
        for need in evidence.run["tasks"][record["task"]]["needs"]
        if done_at.get(need, record["seq"]) >= record["seq"]
    ]
