"""/v1/schedules"""

from collections.abc import Iterator
from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import about, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import DELETED, TEXT, TIME, payload
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, Param, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Need
from sidecar.core.errors import NotFound, SidecarError, StorageFull, UpgradePending
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.times import parse_moment, parse_time
from sidecar.messaging.events.service import PublishStep
from sidecar.work.schedules.models import SCHEDULES, ScheduleSettings
from sidecar.work.schedules.service import ScheduleService

_FIRING = named(
    "Firing",
    record(
        id=about("nightly@2030-01-31T02:00:00Z", "Of the event or the run."),
        slot=TIME,
        at=about(TIME, "When it was decided."),
        outcome=word("fired", "skipped", "queued", "failed"),
        error=unset(TEXT),
    ),
)
_SCHEDULE = named(
    "Schedule",
    record(
        name="nightly",
        cron=maybe("0 3 * * *"),
        every=unset(60.0),
        timezone="Europe/Berlin",
        event=payload(None),
        run=payload({"tasks": {"report": {"to": "writer"}}}),
        overlap=word("skip", "allow", "queue", "cancel"),
        catch_up=word("last", "all", "none"),
        agent=about("writer", "Who last changed it. Its events are that agent's."),
        paused=False,
        last=maybe(_FIRING),
        last_run=about(unset(TEXT), "The latest run that it started."),
        queued=about(unset(TEXT), "The run that waits for that one's end."),
        next=about([TIME], "The coming five slots. None fires while it is paused."),
    ),
)
_EXAMPLE = {"cron": "0 3 * * *", "timezone": "Europe/Berlin", "run": {"tasks": {"report": {"to": "writer"}}}}


def _parse_after(text: str) -> int:
    if not isinstance(moment := parse_moment(text), str):
        raise ValueError("must be a time such as 2030-01-31T09:30:00Z, and not a duration")
    return max(milliseconds(parse_time(moment)), 0)


_MAY_USE = SCHEDULES.of("name")
Name = Annotated[str, a_name("The schedule.", "nightly")]
After = Annotated[int | None, Param(TIME, "Show `next` from this time, instead of from now.", parse=_parse_after)]

operations = Operations(
    Tag("schedules", "An event or a run at fixed times, each once in the whole fleet."),
    gate=Requires.BOTH,
    before_use=True,
    errors=[NotFound],
)


def _to_put(name: str, body: ScheduleSettings) -> Iterator[Need]:
    yield SCHEDULES(name)
    yield from body.needs()


def _errors_of_trigger(steps: list[PublishStep]) -> list[type[SidecarError]]:
    return [NotFound, StorageFull, *(error for step in steps for error in step.errors)]


@operations("GET /v1/schedules", "listSchedules", ok(page("schedules", _SCHEDULE)), needs=VIEW, errors=[])
async def index(service: ScheduleService, after: After, cursor: NameCursor, limit: Limit) -> object:
    """List schedules."""
    schedules, last = await service.page(cursor, limit)
    return page_by_name("schedules", [schedule.view(after) for schedule in schedules], last)


@operations(
    "PUT /v1/schedules/{name}",
    "putSchedule",
    made(_SCHEDULE),
    needs=_to_put,
    gate=Requires.AFTER_CHECKS,
    example=_EXAMPLE,
    errors=[UpgradePending],
)
async def put(service: ScheduleService, call: Call, name: Name, body: ScheduleSettings) -> Answer:
    """Create or replace a schedule.

    It has `cron` or `every`, and `event` or `run`. Repeating this moves no slot, and ends no pause.

    Other times count from now. A name may have 224 bytes. A full store or backlog only delays a slot. After a recovery
    from a lost Redis, it goes on from that moment, and has forgotten its last run.
    """
    if call.caller.has_policy and (tenant := await call.caller.tenant_for(body.tenant)) != body.tenant:
        body.give_to(str(tenant))
    schedule, is_new = await service.put(name, body, call.receipt)
    return created(schedule.view(), is_new)


@operations("GET /v1/schedules/{name}", "getSchedule", ok(_SCHEDULE), needs=_MAY_USE, viewers=True)
async def show(service: ScheduleService, name: Name, after: After) -> object:
    """Show a schedule."""
    return (await service.show(name)).view(after)


@operations("DELETE /v1/schedules/{name}", "deleteSchedule", ok(DELETED), needs=_MAY_USE)
async def delete(service: ScheduleService, call: Call, name: Name) -> object:
    """Remove a schedule.

    The runs that it has started go on.
    """
    await service.delete(name, call.receipt)
    return {"deleted": True}


@operations(
    "POST /v1/schedules/{name}/trigger", "triggerSchedule", ok(_FIRING), needs=_MAY_USE, errors=_errors_of_trigger
)
async def trigger(service: ScheduleService, call: Call, name: Name) -> object:
    """Fire it now, also while it is paused.

    `overlap` applies, and no slot moves.
    """
    return (await service.trigger(name, call.receipt)).view()


@operations("POST /v1/schedules/{name}/pause", "pauseSchedule", ok(_SCHEDULE), needs=_MAY_USE)
async def pause(service: ScheduleService, call: Call, name: Name) -> object:
    """Fire no more slots.

    One that is queued is dropped.
    """
    return (await service.pause(name, True, call.receipt)).view()


@operations("POST /v1/schedules/{name}/resume", "resumeSchedule", ok(_SCHEDULE), needs=_MAY_USE)
async def resume(service: ScheduleService, call: Call, name: Name) -> object:
    """Go on with the next slot.

    Those that fell into the pause are not caught up.
    """
    return (await service.pause(name, False, call.receipt)).view()
