"""Runs and tasks in words."""

import shlex
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from sidecar.cli.cost import Usage, dollars
from sidecar.cli.output import counted, shortened
from sidecar.cli.runs.models import Awaited, Run, Stall, Task
from sidecar.cli.tables import rough_duration, seconds_until

_STATES = ("done", "running", "ready", "waiting", "failed", "skipped", "cancelled")
_ERROR_CHARACTERS = 200


def elapsed(start: str, end: str | None = None) -> str:
    """Until now, if there is no end."""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    seconds = max(0.0, (until - datetime.fromisoformat(start)).total_seconds())
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else rough_duration(seconds)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in _STATES if counts.get(state))


def headline(run: Run) -> str:
    took = f"{'after' if run.has_ended else 'for'} {elapsed(run.created_at, run.ended_at)}"
    line = f"Run {run.id}: {run.state} {took} ({tally(run.counts)})."
    if run.deadline_at and not run.has_ended:
        line += f" Its deadline is in {rough_duration(seconds_until(run.deadline_at))}."
    return f"{line} {run.error}" if run.error else line


def context_lines(run: Run) -> Iterator[str]:
    """Its tenant, cost and labels, and the runs that it is tied to."""
    if run.tenant:
        yield f"Tenant: {run.tenant}"
    if run.usage != Usage() or run.max_cost is not None:
        yield cost_line(run)
    if run.labels:
        yield "Labels: " + ", ".join(f"{name}:{value}" for name, value in run.labels.items())
    if it := run.parent:
        parts = {"run": it.run, "task": it.task, "step": it.step}
        yield "Parent: " + ", ".join(f"{noun} {name}" for noun, name in parts.items() if name)
    if run.forked_from:
        yield f"Forked from: run {run.forked_from}"
    if run.undo:
        yield f"Undo: run {run.undo}"


def cost_line(run: Run) -> str:
    it = run.usage
    line = f"Cost: {dollars(it.usd)}" + ("" if run.max_cost is None else f" of {dollars(run.max_cost)}")
    if it.calls:
        line += f", with {counted(it.calls, 'call')} ({it.input_tokens:,} tokens in, {it.output_tokens:,} out)"
    if it.unpriced_calls:
        line += f"; it leaves out {counted(it.unpriced_calls, 'call')} with no price"
    if it.replayed_calls:
        line += f"; replaying {counted(it.replayed_calls, 'call')} saved {dollars(it.saved_usd)}"
    return line


def capped_line(run: Run) -> str:
    return f"Capped: its work waits for a higher cap. Give it one with `sidecar run cap {shlex.quote(run.id)} USD`."


def stall_line(stall: Stall) -> str:
    holder = f", held by {stall.agent}" if stall.agent else ""
    place = f" in {stall.region}" if stall.region else ""
    return f"Stalled at {stall.task} (to {stall.subscription}{place}{holder}): {stall.reason}. {stall.detail}"


def task_time(task: Task) -> str:
    """How long it has waited to be taken, has run or took."""
    start = task.ready_at if task.state == "ready" else task.started_at or task.ready_at
    return elapsed(start, task.ended_at) if start else ""


def task_remarks(task: Task) -> str:
    remarks = []
    if task.no_subscriber:
        remarks.append("no_subscriber: its subscription does not exist")
    if task.to is None and task.state == "ready":
        remarks.append("waits for `sidecar run resolve`")
    if task.waiting_for:
        remarks.append(_awaited(task.waiting_for))
    if task.delayed_until:
        remarks.append(f"starts in {rough_duration(seconds_until(task.delayed_until))}")
    if task.resolved_by:
        remarks.append(f"resolved by {task.resolved_by}")
    if task.quorum:
        remarks.append(f"needs {task.quorum} of {len(task.needs)}")
    if task.job:
        remarks.append(f"job {task.job['id']} of {task.job['provider']}")
    if task.dead_letter:
        remarks.append(f"dead letter {task.dead_letter}")
    if task.error:
        remarks.append(shortened(task.error, _ERROR_CHARACTERS))
    if task.last_error:
        remarks.append(f"last error: {shortened(task.last_error, _ERROR_CHARACTERS)}")
    return "; ".join(remarks)


def _awaited(it: Awaited) -> str:
    what = it.kind
    if it.event:
        what += f" {it.event['type']}" + (f" about {it.event['subject']}" if it.event["subject"] else "")
    elif it.job:
        what += f" {it.job['id']} of {it.job['provider']}"
    elif it.run:
        what = f"run {it.run}" if it.kind == "run" else f"{it.kind} in run {it.run}"
    left = f", {rough_duration(seconds_until(it.until))} left" if it.until else ""
    return f"waits for step {it.step} ({what}{left})"


def change_line(name: str, task: Task) -> str:
    parts = [f"{name}: {task.state}"]
    if task.agent:
        parts.append(f"agent {task.agent}")
    if task.attempt > 1:
        parts.append(f"attempt {task.attempt}")
    if task.ended_at and (took := task_time(task)):
        parts.append(f"after {took}")
    return ", ".join(filter(None, [*parts, task_remarks(task)]))
