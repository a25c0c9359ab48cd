"""Schedules' slots, undos, and runs that have ended."""

import math
from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from chaos.checks.facts import Attempt, Facts
from chaos.checks.finding import Finding
from chaos.workload import SCHEDULES


def slots(facts: Facts, finding: Finding) -> None:
    """Each slot fires once, and not before its time."""
    history, count = facts.history, 0
    fired = Counter(history.items("fired"))
    logged = Counter(event["id"] for event in facts.logged)
    attempts = defaultdict(list)
    for attempt in facts.attempts:
        attempts[attempt.run or attempt.event].append(attempt)
    first = {note.args["name"]: note.args["slot"] for note in history.of("first_slot")}
    for note in history.of("last_slot"):
        name, schedule = note.args["name"], SCHEDULES[note.args["name"]]
        for slot in range(first[name], note.args["slot"] + 1, schedule["every"]):
            id, count = f"{name}@{datetime.fromtimestamp(slot, UTC):%Y-%m-%dT%H:%M:%SZ}", count + 1
            made = logged[id] if "event" in schedule else len({attempt.sequence for attempt in attempts[id]})
            if (fired[id], made) != (1, 1):
                finding.violated(f"{id} fired {fired[id]} times by the trail, and made work {made} times")
            if any(attempt.received_at < facts.clock.earliest(slot) for attempt in attempts[id]):
                finding.violated(f"{id} fired before its time")
    finding.rests_on("slots", count, 3)


def undos(facts: Facts, finding: Finding) -> None:
    """Each done task is undone once, with its result and last done first; no other is."""
    history, views, states = facts.history, last_views(facts), Counter[str]()
    undoing: dict[str, dict[str | None, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for attempt in facts.attempts:
        if attempt.undoes:
            undoing[attempt.undoes][attempt.task].append(attempt)
    done = defaultdict(list)
    for run, task in history.items("tasks_done"):
        done[run].append(task)
    for saga in (call.args["id"] for call in history.of("submit_saga", "acknowledged")):
        if not (view := views.get(saga)):
            finding.violated(f"{saga} was accepted, and is gone")
            continue
        states[view["state"]] += 1
        for task, (state, result) in view["tasks"].items():
            attempts = undoing[saga][task]
            starts = len({attempt.sequence for attempt in attempts})
            if starts != (state == "done"):
                finding.violated(f"{saga}/{task} is {state}, and its undo started {starts} times")
            elif any(attempt.results != {task: result} for attempt in attempts):
                finding.violated(f"the undo of {saga}/{task} did not get that task's result")
            elif attempts and not any(attempt.may_have_completed for attempt in attempts):
                finding.violated(f"the undo of {saga}/{task} was never completed")
        for earlier, later in pairwise(done[saga]):
            acked_at = min((it.ack_sent_at for it in undoing[saga][later] if it.may_have_completed), default=math.inf)
            if any(attempt.received_at < acked_at for attempt in undoing[saga][earlier]):
                finding.violated(f"{saga}: {earlier} was undone before {later}, which was done after it")
    for state in ("failed", "cancelled"):
        finding.rests_on(f"{state} runs", states[state])
    finding.rests_on("tasks undone", sum(bool(it) for tasks in undoing.values() for it in tasks.values()), 3)


def archives(facts: Facts, finding: Finding) -> None:
    """An ended run reads the same ever after, with the result of each ack."""
    history, views = facts.history, last_views(facts)
    ended = [call for call in history.of("show", "acknowledged") if call.reply["state"] != "running"]
    for call in ended:
        if call.reply != views[call.args["id"]]:
            finding.violated(f"{call.args['id']} had ended as {call.reply}, and is now {views[call.args['id']]}")
    for attempt in facts.attempts if history.of("archived") else ():
        if attempt.task and attempt.ack == "acknowledged":
            task = views.get(str(attempt.run), {}).get("tasks", {}).get(attempt.task)
            if task != ["done", attempt.fence]:
                finding.violated(f"{attempt.run}/{attempt.task} was acked by {attempt.fence}, and is now {task}")
    finding.rests_on("reads of ended runs", len(ended))
    finding.rests_on("copies in the archive", sum(note.args["copies"] for note in history.of("archived")))


def last_views(facts: Facts) -> dict[str, Any]:
    return {call.args["id"]: call.reply for call in facts.history.of("show", "acknowledged")}
