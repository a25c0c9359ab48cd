"""What callers send about schedules, and what the scripts hold."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Self

import msgspec
import orjson
from msgspec import Meta, Raw, Struct

from sidecar.api.openapi.shapes import about, maybe
from sidecar.api.policy.rights import Need, Right
from sidecar.core.errors import InvalidRequest, SidecarError, TooLarge
from sidecar.core.formats.documents import NULL, as_object
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Choice, Field, Timeout, text
from sidecar.core.formats.limits import NAME_BYTES
from sidecar.core.formats.models import Model, decode, decode_stored, encode
from sidecar.core.formats.times import format_time
from sidecar.messaging.events.models import PUBLISH, Event, parse_event
from sidecar.work.runs.models import RunRequest, needs_of
from sidecar.work.schedules.slots import Cron, Every, Slots, check_cron, check_timezone

SCHEDULES = Right("schedules", allows="Managing those, with the rights to their event or run")
LONGEST_NAME = NAME_BYTES - 32  # the rest of an id is for the slot
_MOST_BYTES = 256 * 1024
_SHOWN_SLOTS = 5


class CronLine(str, Field):
    schema = about("0 3 * * MON-FRI", "Minute, hour, day of the month, month and weekday; or @daily and the like.")

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_cron(text(value)))


class Timezone(str, Field):
    schema = about("Europe/Berlin", "An IANA name.")

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_timezone(text(value)))


class Overlap(Choice):
    SKIP = "skip"
    ALLOW = "allow"
    QUEUE = "queue"
    CANCEL = "cancel"


class CatchUp(Choice):
    LAST = "last"
    ALL = "all"
    NONE = "none"


def _body_of(route: str) -> Meta:
    any_object = {"type": "object", "additionalProperties": True}
    return Meta(extra_json_schema=about(maybe(any_object), f"As for `{route}`, without `id`."))


class ScheduleSettings(Model):
    cron: CronLine | None = None
    """Names may stand for numbers, as in `SAT-SUN`. A line with both a day of the month and a weekday fires on either.
    A step that is longer than its field is a 400."""
    every: Timeout | None = None
    """In place of `cron`; at least 1 s. Its slots are its multiples since 1970, so `1h` fires on the hour."""
    timezone: Timezone = Timezone("UTC")
    """For `cron`."""
    event: Annotated[Raw, _body_of("POST /v1/events")] = NULL
    """This or `run`: a body without `id`, of up to 256 KiB."""
    run: Annotated[Raw, _body_of("POST /v1/runs")] = NULL
    overlap: Overlap = Overlap.SKIP
    """What a slot does while the last run has not ended. With `queue`, one waits and later ones are skipped."""
    catch_up: CatchUp = CatchUp.LAST
    """Which missed slots fire. `all` is the latest 1,000, oldest first; with a run, it wants `allow`."""

    @classmethod
    def of(cls, stored: str) -> "ScheduleSettings":
        return decode_stored(cls, stored)

    def check(self) -> None:
        if (self.cron is None) == (self.every is None):
            raise InvalidRequest("A schedule needs 'cron' or 'every', and not both.")
        if self.every is not None and self.every < 1:
            raise InvalidRequest("'every': must be at least 1s.")
        if self.every and self.timezone != "UTC":
            raise InvalidRequest("'timezone' goes with 'cron'. The slots of 'every' are counted from 1970 in UTC.")
        if (self.event == NULL) == (self.run == NULL):
            raise InvalidRequest("A schedule needs 'event' or 'run', and not both.")
        if len(self.event) + len(self.run) > _MOST_BYTES:
            raise TooLarge(f"A schedule's event or run may take {_MOST_BYTES} bytes. Put more into an artifact.")
        what = "event" if self.run == NULL else "run"
        try:
            has_id = "id" in self.new_event().attributes if self.run == NULL else self.new_run().id
        except SidecarError as error:
            raise type(error)(f"'{what}': {error.detail}") from None
        if has_id:
            raise InvalidRequest(f"'{what}': it must not have an 'id', since each slot has its own.")

    def text(self) -> str:
        """The same for bodies that differ only in white space or in spelt-out defaults."""
        return msgspec.json.format(encode(self), indent=-1).decode()

    def new_event(self) -> Event:
        return parse_event(self.event)

    def new_run(self) -> RunRequest:
        return decode(RunRequest, self.run)

    @property
    def tenant(self) -> str | None:
        return self.new_event().tenant if self.run == NULL else self.new_run().tenant

    def give_to(self, tenant: str) -> None:
        what = "event" if self.run == NULL else "run"
        setattr(self, what, Raw(msgspec.json.encode({**as_object(getattr(self, what)), "tenant": tenant})))

    def slots(self) -> Slots:
        return Cron(self.cron, self.timezone) if self.cron else Every(milliseconds(self.every or 0))

    def needs(self) -> Iterator[Need]:
        """The rights to what it publishes or submits. The sidecar that fires a slot needs none."""
        self.check()
        if self.run == NULL:
            yield PUBLISH(self.new_event().attributes["type"])
        else:
            yield from needs_of(self.new_run().tasks)


def id_of(name: str, slot: int) -> str:
    return f"{name}@{format_time(slot).replace('.000Z', 'Z')}"


class Firing(Struct):
    slot: int
    id: str
    outcome: str = "fired"
    at: int = 0
    error: str | None = None
    cancels: str | None = None  # the run before it

    def view(self) -> dict[str, object]:
        times = {"slot": format_time(self.slot), "at": format_time(self.at)}
        return {"id": self.id, **times, "outcome": self.outcome, "error": self.error}


class Schedule(Struct):
    """See `schedule.lua`."""

    name: str
    settings: str
    agent: str
    version: str
    cursor: int
    now: int
    pending: list[Firing]
    paused: bool = False
    last: Firing | None = None
    queued: Firing | None = None
    last_run: str | None = None

    def view(self, after: int | None = None) -> dict[str, object]:
        slots = ScheduleSettings.of(self.settings).slots().after(self.now if after is None else after)
        settings = msgspec.json.decode(self.settings, type=dict[str, Raw])
        return {
            "name": self.name,
            **{field: orjson.Fragment(bytes(value)) for field, value in settings.items()},
            "agent": self.agent,
            "paused": self.paused,
            "last": self.last and self.last.view(),
            "last_run": self.last_run,
            "queued": self.queued and self.queued.id,
            "next": [format_time(slot) for slot in islice(slots, _SHOWN_SLOTS)],
        }
