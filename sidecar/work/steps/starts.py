"""From the body of a call to the `start` that `starting.lua` takes."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Raw

from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import Need
from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.documents import NULL, Fields, as_object
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Name, Timeout
from sidecar.core.formats.limits import NAME_BYTES
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.names import digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.blobs import NOBODY, Owner
from sidecar.messaging.events.models import READ
from sidecar.messaging.queues.extensions import Ack
from sidecar.work.jobs.models import JobRequest
from sidecar.work.jobs.service import JobService
from sidecar.work.runs.models import RunRequest, TaskRequest, needs_of
from sidecar.work.runs.service import RunService
from sidecar.work.steps import store
from sidecar.work.steps.models import (
    FOR_THE_CALLER,
    KINDS,
    MOST_STEPS,
    RESULT_BYTES,
    SMALL_RESULT_BYTES,
    EventFilter,
    Missing,
    Sleep,
    Waiting,
)

Start = dict[str, object]

_ANY_JSON = ("result", "approval")  # for which null is a value
_AT_ONCE = Waiting()


class _Body(Waiting):
    result: Raw = NULL
    sleep: Sleep | None = None
    event: EventFilter | None = None
    ask: TaskRequest | None = None
    approval: Raw = NULL
    run: Raw = NULL
    job: JobRequest | None = None
    all: Annotated[list[Name], Meta(max_length=MOST_STEPS)] | None = None
    any: Annotated[list[Name], Meta(min_length=1, max_length=MOST_STEPS)] | None = None
    timeout: Timeout | None = None
    detach: bool = False
    caller: bool = False


class _RunId(Model):
    id: Name


class _ExistingRun(Model):
    run: _RunId


class _NewRun(Model):
    run: RunRequest


class Request(NamedTuple):
    """A body that has passed its checks."""

    name: str
    kind: str
    body: _Body
    run: RunRequest | _RunId | None
    start: Start | None  # None if that takes more than a script, and so waits until the step is known to be new

    @property
    def named(self) -> str | None:
        """The id that the caller has chosen for a child run."""
        return str(self.run.id) if isinstance(self.run, RunRequest) and self.run.id else None


def _document(fields: Fields) -> Raw:
    return Raw(msgspec.json.encode(fields))


def read_waiting(fields: Fields) -> Waiting:
    given: Fields = {name: fields[name] for name in ("wait", "suspend") if name in fields}
    return decode(Waiting, _document(given)) if given else _AT_ONCE


def _kind_of(fields: Fields) -> str:
    kinds = [kind for kind in KINDS if kind in fields and (kind in _ANY_JSON or fields[kind] != NULL)]
    if len(kinds) > 1:
        raise InvalidRequest(
            f"A step has one kind, and this has {' and '.join(map(shown, kinds))}. Make a step of each."
        )
    if not kinds:
        raise InvalidRequest(
            f"This step does not exist yet, so it needs a kind: one of {', '.join(map(shown, KINDS))}."
        )
    return kinds[0]


def _run_in(name: str, kind: str, body: _Body) -> RunRequest | _RunId | None:
    """The one task of an `ask` or an `approval` has the step's name."""
    if kind == "approval":
        labels = {FOR_THE_CALLER: "true"} if body.caller else {}
        return RunRequest(tasks={name: TaskRequest(manual=True, data=body.approval)}, labels=labels)
    if body.caller:
        raise InvalidRequest("'caller' goes with 'approval', which is then a question for the A2A caller.")
    if body.ask:
        if not body.ask.to:
            raise InvalidRequest("'ask.to' is missing: the subscription to ask. To ask a person, use 'approval'.")
        return RunRequest(tasks={name: body.ask})
    if kind != "run":
        return None
    given = {field for field, value in as_object(body.run, "'run'").items() if value != NULL}
    if given == {"id"}:
        return decode(_ExistingRun, _document({"run": Raw(b'{"id":%b}' % as_object(body.run)["id"])})).run
    return decode(_NewRun, _document({"run": body.run})).run


def _needs(body: _Body, run: RunRequest | _RunId | None) -> Iterable[Need]:
    if body.event:
        return [READ(body.event.type)]
    if body.job:
        return body.job.needs()
    return needs_of(run.tasks) if isinstance(run, RunRequest) else ()


def _options(kind: str, body: _Body) -> Start:
    return {"kind": kind, "timeout_ms": body.timeout and milliseconds(body.timeout), "detach": body.detach}


class Starts:
    def __init__(self, kernel: Kernel, enforcer: Enforcer, runs: RunService, jobs: JobService) -> None:
        self._kernel = kernel
        self._enforcer = enforcer
        self._runs = runs
        self._jobs = jobs

    async def read(self, name: str, fields: Fields) -> Request:
        """Check a body and the rights that it needs. This writes nothing."""
        if len(fields) == 1 and "result" in fields:
            body = _Body(result=fields["result"])
        else:
            body = decode(_Body, _document(fields))
        kind = _kind_of(fields)
        run = _run_in(name, kind, body)
        if self._enforcer.has_policy:
            await self._enforcer.require(_needs(body, run))
        own = await self._own_fields(name, kind, body)
        return Request(name, kind, body, run, own and _options(kind, body) | own)

    async def _own_fields(self, name: str, kind: str, body: _Body) -> Start | None:
        if kind == "result":
            if (size := len(body.result)) > RESULT_BYTES:
                raise TooLarge(f"'result' is {size} bytes, over the size limit of {RESULT_BYTES} (16 MiB).")
            return await self._result(body) if size <= SMALL_RESULT_BYTES else None
        if body.sleep:
            return body.sleep.for_script()
        if event := body.event:
            return {field: str(value) for field, value in msgspec.structs.asdict(event).items() if value}
        if kind in ("all", "any"):
            names = list(dict.fromkeys(map(str, body.all or body.any or ())))
            if name in names:
                raise InvalidRequest(f"'{kind}': the step {shown(name)} would wait for itself, which is a cycle.")
            return {"names": names}
        return None

    async def _result(self, body: _Body, owner: Owner = NOBODY) -> Start:
        return {"outcome": await store.outcome_with(self._kernel.blobs, bytes(body.result), owner)}

    async def complete(self, request: Request, missing: Missing) -> Start:
        """The `start` of a request that has none yet."""
        await self._kernel.gate.require_open()
        start, body, claim = _options(request.kind, request.body), request.body, missing.claim
        if body.job:
            return start | {"registration": await self._jobs.registration_in(body.job, Ack(claim, {}))}
        if isinstance(request.run, RunRequest):
            request.run.tenant = await self._enforcer.tenant_for(request.run.tenant, claim.head.tenant)
            child = await self._runs.prepare_child(_child_id(request, missing), request.run)
            return start | {"child": child.value, "named": request.named}
        if request.run is None:
            return start | await self._result(
                body, Owner(claim.head.run, claim.head.tenant, claim.origin, claim.head.region)
            )
        run_id = str(request.run.id)
        if claim.generation and run_id == claim.head.run:
            raise InvalidRequest(f"'run': this task is part of {shown(run_id)}, so to wait for that is a cycle.")
        return start | {"run": run_id, "created": (await self._runs.reader.run(run_id)).record.created}


def _child_id(request: Request, missing: Missing) -> str:
    """The same if Redis loses the step and it is taken again, but new after the step has been forgotten."""
    claim, serial = missing.claim, str(missing.serial)
    if request.named and not missing.is_id_used:
        return request.named
    if request.named:
        return f"{request.named.encode()[: NAME_BYTES - 20].decode(errors='ignore')}-{serial}"
    place = () if claim.generation else (claim.incarnation, str(claim.origin))
    return digest(*place, claim.head.id, request.name, serial)
