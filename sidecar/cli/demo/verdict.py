"""Judges the demo by what the stand-in has served, and by what the run and the audit trail hold at the end."""

import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.cli.demo.script import CALLS, REPORT
from sidecar.cli.stand_in import PRICES, Served


class Kill(NamedTuple):
    member: str
    task: str
    calls: int  # that it had made
    was_held: bool  # by the API's account, just before
    exit_status: int


class Wipe(NamedTuple):
    run_before: Any
    run_after: Any


class Pause(NamedTuple):
    run: Any  # just before the cap was raised
    calls: int  # that reached the model meanwhile


@dataclass
class Evidence:
    run: Any = None
    output: list[Any] = field(default_factory=list)
    trail: list[Any] = field(default_factory=list)  # the run's audit records
    verification: Any = None
    subscriptions: list[Any] = field(default_factory=list)
    served: list[Served] = field(default_factory=list)  # by the stand-in's own account
    # By the agents' account: the task of each accepted ack, and of each replayed call.
    acks: list[str] = field(default_factory=list)
    replays: list[str] = field(default_factory=list)
    kill: Kill | None = None
    wipe: Wipe | None = None
    pause: Pause | None = None

    @property
    def streamed(self) -> str:
        """What a browser would show."""
        reset = {item["dispatch"] for item in self.output if item["kind"] == "reset"}
        return "".join(it["text"] for it in self.output if it["kind"] == "text" and it["dispatch"] not in reset)

    def recorded(self, action: str) -> list[Any]:
        return [record for record in self.trail if record["action"] == action]


class Check(NamedTuple):
    claim: str
    faults: list[str]


def judge_run(evidence: Evidence) -> list[Check]:
    usd = evidence.run["usage"]["usd"]
    return [
        Check("The run is done, and its report was streamed whole and once", _result(evidence)),
        Check(f"By its own count, the model served the run's {CALLS} calls once each", _calls(evidence)),
        Check(f"The run was charged what those calls cost: ${usd:.4f}", _bill(evidence)),
    ]


def judge(evidence: Evidence) -> list[Check]:
    tasks = len(evidence.run["tasks"])
    return [
        *judge_run(evidence),
        Check("Another agent finished the killed one's work, from its recorded calls", _kill(evidence)),
        Check("The wiped Redis came back with every result and every charge", _wipe(evidence)),
        Check("The cap held until it was raised", _pause(evidence)),
        Check(f"The audit trail verifies, and has each of the {tasks} tasks done once", _trail(evidence)),
        Check("Nothing is left waiting, claimed or dead", leftovers(evidence)),
    ]


def unless(holds: object, fault: str) -> list[str]:
    return [] if holds else [fault]


def _result(evidence: Evidence) -> list[str]:
    state = evidence.run["state"]
    return unless(state == "done", f"the run is {state}") + unless(
        evidence.streamed == REPORT, f"the output is {evidence.streamed!r}"
    )


def _calls(evidence: Evidence) -> list[str]:
    prompts = Counter(call.prompt for call in evidence.served)
    kept = [reply for task in evidence.run["tasks"].values() for reply in task["result"] or []]
    return [
        *unless(len(evidence.served) == CALLS, f"it served {len(evidence.served)}"),
        *(f"it served {prompt.splitlines()[0]!r} {count} times" for prompt, count in prompts.items() if count > 1),
        *unless(sorted(kept) == sorted(call.reply for call in evidence.served), "the results are not its replies"),
    ]


def _bill(evidence: Evidence) -> list[str]:
    usd = sum(it.input_tokens * PRICES["input"] + it.output_tokens * PRICES["output"] for it in evidence.served) / 1e6
    return unless(abs(evidence.run["usage"]["usd"] - usd) < 1e-9, f"they cost ${usd:.6f}")


def _kill(evidence: Evidence) -> list[str]:
    if not (kill := evidence.kill) or kill.exit_status != -signal.SIGKILL:
        return ["no agent was killed"]
    finishers = [record["agent"] for record in evidence.recorded("task.done") if record["task"] == kill.task]
    return [
        *unless(kill.was_held, f"{kill.member} did not hold {kill.task}"),
        *unless(finishers and kill.member not in finishers, f"nobody took {kill.task} over from {kill.member}"),
        *unless(evidence.replays.count(kill.task) >= kill.calls, f"its {kill.calls} calls were not all replayed"),
    ]


def _wipe(evidence: Evidence) -> list[str]:
    if not evidence.wipe:
        return ["Redis was not wiped"]
    before, after = ({name: task["result"] for name, task in run["tasks"].items()} for run in evidence.wipe)
    spent, found = (run["usage"]["usd"] for run in evidence.wipe)
    return unless(before == after, "the results differ") + unless(spent == found, f"${spent} became ${found}")


def _pause(evidence: Evidence) -> list[str]:
    if not (pause := evidence.pause) or not pause.run["capped"]:
        return ["the run was not paused"]
    return [
        *unless(pause.run["usage"]["usd"] <= pause.run["max_cost"], f"it had spent ${pause.run['usage']['usd']}"),
        *unless(not pause.calls, f"{pause.calls} calls were made while it was paused"),
    ]


def _trail(evidence: Evidence) -> list[str]:
    tallies = {
        f"{action} records": Counter(record["task"] for record in evidence.recorded(action))
        for action in ("task.done", "delivery.acked")
    }
    tallies["acks that agents saw accepted"] = Counter(evidence.acks)
    tasks, chain = evidence.run["tasks"], evidence.verification
    return unless(chain["ok"], " ".join(problem["detail"] for problem in chain["problems"])) + [
        f"{task} has {tally[task]} {what}"
        for what, tally in tallies.items()
        for task in sorted({*tasks, *tally})
        if tally[task] != int(task in tasks)
    ]


def leftovers(evidence: Evidence) -> list[str]:
    return [
        f"{subscription['name']} has {counter} {subscription[counter]}"
        for subscription in evidence.subscriptions
        for counter in ("backlog", "in_flight", "dead")
        if subscription[counter]
    ]
