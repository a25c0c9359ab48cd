"""The queue scripts, with the types of their results."""

import math
import zlib
from typing import Any

from msgspec import Struct

from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.times import parse_time
from sidecar.core.log.entries import Entry
from sidecar.core.redis.script_protocol import Address, Page, Script
from sidecar.messaging.queues.models import Claim, Letter, Status


class Admission(Struct, omit_defaults=True):
    """A log entry as the scripts take it."""

    sequence: int
    key: str
    size: int
    checksum: int
    subscriptions: tuple[str, ...]
    head: str | None = None
    agent: str | None = None
    to: Address | None = None
    priority: int | None = None
    notbefore: int | None = None
    logged_at: int | None = None
    tenant: str | None = None

    @classmethod
    def of(cls, entry: Entry, subscriptions: tuple[str, ...] = ()) -> "Admission":
        admission = cls(entry.sequence, entry.key, len(entry.body), zlib.crc32(entry.body), subscriptions, to=entry.to)
        if head := entry.head:
            admission.head, admission.agent, admission.priority = head.pack(), head.agent, head.priority
            admission.tenant = head.tenant
            if head.notbefore:
                admission.notbefore = math.ceil(round(parse_time(head.notbefore) * 1000, 2))
            if entry.logged_at:
                admission.logged_at = milliseconds(entry.logged_at)
        return admission


class Admitted(Struct, array_like=True):
    watermark: int
    covered: int  # how many of the entries the script had time for
    has_news: bool  # whether any of those was yet to be admitted
    term: str


class Backlog(Struct):
    name: str
    tenant: str | None = None


class CatchUpOrder(Struct):
    watermark: int
    request: str


class PutResult(Struct):
    outcome: str
    text: str = ""
    watermark: int = 0
    is_restaging: bool = False


class BackfillState(Struct):
    text: str
    cursor: int


class Extension(Struct):
    expires_at: int
    resumed: Claim | None = None


class ClaimPage(Struct):
    claims: list[Claim]
    cursor: int | None = None


class LetterCount(Struct):
    count: int
    through: str


class Survey(Page[tuple[str, int]]):
    """Its items are, by incarnation, how far those subscriptions have got that are short of the watermark."""

    taken: str  # a fence
    watermark: int
    version: str
    needed_from: int
    floor: int
    floor_age_ms: int
    now: int
    waiting: list[tuple[str, int]]  # subscriptions whose oldest pointer waits on purpose, with its sequence
    checkpointed: str | None = None


ADMIT = Script("admit", Admitted)
REQUEST_CATCH_UP = Script("request_catch_up", bool)
CATCH_UP_NEEDED = Script[CatchUpOrder | None]("catch_up_needed", CatchUpOrder | None)

PUT_SUBSCRIPTION = Script("put_subscription", PutResult)
PAUSE_SUBSCRIPTION = Script("pause_subscription", Status)
DELETE_SUBSCRIPTION = Script("delete_subscription", bool)
RESTAGE = Script("restage", bool)
CANCEL_DELIVERIES = Script("cancel_deliveries", bool)
SUBSCRIPTION_STATUS = Script("subscription_status", Page[Status])
FULL_BACKLOGS = Script("full_backlogs", Page[Backlog])
BACKFILL = Script[BackfillState | None]("backfill", BackfillState | None, grows=True)

CLAIM = Script("claim", list[Claim])
STOP_WAITING = Script("stop_waiting", bool)
ACK = Script("ack", dict[str, Any])
NACK = Script("nack", dict[str, Any])
EXTEND = Script("extend", Extension)
RELEASE = Script("release", Page[str])
TEND = Script("tend", Page[str])
SUSPECT_DELIVERIES = Script("suspect_deliveries", Page[tuple[str, int]])
SWEEP_QUEUE = Script("sweep_queue", bool)
SUBSCRIPTION_OF = Script[str | None]("subscription_of", str | None)
FIND_DELIVERY = Script[Claim | None]("find_delivery", Claim | None)
WATCH_DELIVERY = Script[str | None]("watch_delivery", str | None)
LIST_DELIVERIES = Script("list_deliveries", ClaimPage)

DEAD_IDS = Script("dead_ids", list[str])
OUTLINE_DEAD = Script("outline_dead", Page[Letter])
READ_DEAD = Script("read_dead", list[Letter])
COUNT_DEAD = Script("count_dead", LetterCount)
CHOOSE_DEAD = Script("choose_dead", LetterCount)
RETRY_DEAD = Script("retry_dead", bool)
DROP_DEAD = Script("drop_dead", bool)
UNBURIED = Script("list_unburied", list[Letter], grows=True)
BURY_DEAD = Script("bury_dead", bool, grows=True)
DISCARD_DEAD = Script("discard_dead", bool)

SURVEY = Script("survey", Survey, routine=True)
RECORD_UPKEEP = Script("record_upkeep", bool)
