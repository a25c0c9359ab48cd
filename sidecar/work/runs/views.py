"""Runs and tasks as the API shows them."""

import msgspec
import orjson

from sidecar.core.formats.durations import plain_seconds
from sidecar.core.formats.times import format_time
from sidecar.work.runs.models import (
    Approval,
    FailedAttempt,
    Rejection,
    RunState,
    Stall,
    StoredTask,
    TaskSpec,
    TaskState,
    WaitingFor,
)
from sidecar.work.usage.models import NANO

_decode_spec = msgspec.json.Decoder(TaskSpec).decode
_decode_state = msgspec.json.Decoder(TaskState).decode

_ADVICE = {
    "no_subscriber": "Its subscription does not exist. Start the agent that creates it.",
    "paused": "Its subscription is paused. Resume it.",
    "breaker_open": "Its subscription's circuit breaker is open. See why its deliveries fail.",
    "budget_empty": "Its subscription's budget is spent, paused or missing.",
    "silent_holder": "An agent holds it, and has neither extended nor settled it.",
    "job_late": "It waits for a provider's job, which is past its SLA. See the job for what its polls find.",
    "max_in_flight": "Its subscription has as many deliveries out as it allows.",
    "delayed": "It waits for its retry after a nack.",
    "not_taken": "It is queued, and no agent has taken it. Is one running, and keeping up?",
    "not_arrived": "Its region has not confirmed that it has the task. See GET /v1/regions for the link.",
}
STALL_REASONS = _ADVICE.keys()


def _time(moment: int | None) -> str | None:
    return format_time(moment) if moment else None


def _timed(it: Rejection | FailedAttempt) -> dict[str, object]:
    fields = msgspec.structs.asdict(it) | {"at": _time(it.at)}
    return {name: value for name, value in fields.items() if value or name != "resolved_by"}


def _seconds(ms: int | None) -> object:
    return ms and plain_seconds(ms / 1000)


def run_summary(run: RunState) -> dict[str, object]:
    stall = run.stalled
    return {
        "id": run.id,
        "state": run.state,
        "error": run.error,
        "agent": run.agent,
        "trace_id": run.traceparent[3:35],
        "created_at": _time(run.created_at),
        "active_at": _time(run.active_at),
        "ended_at": _time(run.ended_at),
        "deadline_at": _time(run.deadline_at),
        "counts": dict(sorted(run.counts.items())),
        "stalled": stall and _stall_view(stall),
        "failure": run.failure and msgspec.structs.asdict(run.failure),
        "version": f"{run.created}.{run.round}",
        "labels": dict(sorted(run.labels.items())),
        "tenant": run.tenant,
        "parent": run.parent and msgspec.structs.asdict(run.parent),
        "undo": run.undo,
        "forked_from": run.forked_from,
        "usage": run.usage.view(),
        "max_cost": run.max_cost and run.max_cost / NANO,
        "capped": run.capped,
        **({"home": msgspec.structs.asdict(run.home)} if run.home else {}),
    }


def _stall_view(stall: Stall) -> dict[str, object]:
    fields = {name: value for name, value in msgspec.structs.asdict(stall).items() if value or name != "region"}
    return fields | {"detail": _ADVICE[stall.reason]}


def approval_view(approval: Approval) -> dict[str, object]:
    return {
        "run": approval.run,
        "task": approval.task,
        "ready_at": _time(approval.ready_at),
        "needs": approval.needs.split("\n")[:-1],
        "data": orjson.Fragment(approval.data),
        "version": approval.version,
        "last_rejection": approval.last_rejection and _timed(approval.last_rejection),
    }


def waiting_view(it: WaitingFor) -> dict[str, object]:
    sometimes = {
        "event": it.type and {"type": it.type, "subject": it.subject, "run": it.run},
        "run": not it.type and it.run,
        "job": it.job and {"provider": it.provider, "id": it.job},
    }
    view = {"step": it.step, "kind": it.kind, "since": _time(it.since), "until": _time(it.due)}
    return {**view, **{name: value for name, value in sometimes.items() if value}}


def task_view(task: StoredTask) -> dict[str, object]:
    spec, now = _decode_spec(task.spec), _decode_state(task.now)
    view: dict[str, object] = {
        "state": now.state,
        "attempt": now.attempt,
        "agent": now.agent,
        "result": task.result and orjson.Fragment(task.result),
        "error": now.error,
        "to": spec.to,
        "manual": spec.to is None,
        "needs": task.needs.split("\n")[:-1],
        "ready_at": _time(now.ready_at),
        "started_at": _time(now.started_at),
        "ended_at": _time(now.ended_at),
        "usage": task.usage.view(),
    }
    # An older sidecar clears neither `last_failure` nor `retry_at`, so each counts only while it fits the task's times.
    failure = now.last_failure if now.state in ("ready", "running") else None
    failure = failure if failure and failure.at >= (now.ready_at or 0) else None
    undo_data = {"data": orjson.Fragment(task.undo_data)} if task.undo_data else {}
    is_delayed = now.state == "ready" and now.started_at and (now.retry_at or 0) > now.started_at
    sometimes = {
        "version": task.version,
        "region": spec.region,
        "remote_run": now.remote and now.remote.remote_run,
        "last_failure": failure and _timed(failure),
        "last_error": failure and now.state == "ready" and failure.error,
        "delay": _seconds(spec.delay_ms),
        "delayed_until": now.state == "waiting" and _time(now.delayed_until),
        "timeout": _seconds(spec.timeout_ms),
        "max_attempts": spec.max_attempts,
        "when": spec.when,
        "cancel_rest": spec.cancel_rest,
        "undo": spec.undo and {"to": spec.undo, **undo_data},
        "resolved_by": now.state in ("done", "failed") and now.resolved_by,
        "retry_at": is_delayed and _time(now.retry_at),
        "rejections": list(map(_timed, now.rejections)),
        "rejections_omitted": now.rejections_omitted,
        "quorum": spec.quorum < spec.needs and spec.quorum,
        "clock": now.state == "done" and now.clock,
        "dead_letter": now.letter,
        "job": now.job,
        "waiting_for": now.waiting_for and waiting_view(now.waiting_for),
        "data": task.data and orjson.Fragment(task.data),
        "no_subscriber": task.no_subscriber,
        "result_omitted": now.result_bytes > 0 and task.result is None and task.artifacts is None,
    }
    return view | {name: value for name, value in sometimes.items() if value}
