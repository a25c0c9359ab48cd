"""What callers send about deliveries, and what the scripts answer."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import msgspec
import orjson
from msgspec import Meta, Raw, Struct

from sidecar.api.openapi.values import matching
from sidecar.api.policy.rights import Right
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.changes import merged
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.fields import Choice, Duration, Field, Name, Timeout, text
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.patterns import Patterns
from sidecar.core.formats.times import format_time
from sidecar.core.log.entries import Head, event_json
from sidecar.messaging.queues.settings import (
    USUAL_LONGEST_BACKOFF,
    SubscriptionSettings,
)

SUBSCRIPTIONS = Right("subscriptions", allows="Defining and reading those, and taking and working their deliveries")
TENANTS_FEATURE = "tenants"  # has the Lua for `fair` and `ageing`
A2A_FEATURE = "a2a"
STEPS_FEATURE = "steps"


class DeliveryLost(SidecarError):
    code = "delivery_lost"
    status = 409
    detail = "This delivery has been settled, replaced by a later attempt, or cancelled. Drop the work and go on."


class NotRetryable(SidecarError):
    code = "not_retryable"
    status = 409
    detail = "This dead letter holds no event that could be dispatched; it can only be dropped."


class SubscriptionChanged(SidecarError):
    code = "subscription_changed"
    status = 409
    detail = "The subscription has been paused, resumed, changed or replaced since that version. Look at it again."


class BacklogFull(SidecarError):
    """The `subscription`, or the `tenant` in it, is at its `max_backlog`."""

    code = "backlog_full"
    status = 429
    retry_after = 1


def settings_after(changes: Raw, subscription: "Subscription | None") -> SubscriptionSettings:
    values, given = {}, msgspec.json.decode(changes)
    if subscription:
        values = merged(subscription.settings, {"secret": subscription.record.secret})
        if values["backoff"]["max"] == USUAL_LONGEST_BACKOFF:
            values = merged(values, {"backoff": {"max": None}})  # the default follows a longer `initial`
        if subscription.record.token and isinstance(changed := given.get("callback", {}), dict):
            _refuse_moving_token(values["callback"], changed)
            values = merged(values, {"callback": {"token": subscription.record.token}})
        if "input_schema" in given:
            values.pop("input_schema", None)  # merged, a schema could never lose a property
    return decode(SubscriptionSettings, Raw(msgspec.json.encode(merged(values, given))))


def _refuse_moving_token(callback: dict[str, Any], changes: dict[str, Any]) -> None:
    """Or else whoever may change the URL could have the token sent to them."""
    if "token" not in changes and (changes.get("url") or callback["url"]).strip() != callback["url"]:
        raise InvalidRequest("'callback.token' is for the present URL. With another, give a token too, or null.")


class Outcome(Choice):
    RETRY = "retry"
    BUSY = "busy"
    DEAD = "dead"


class Forget(Choice):
    """What work forgets when it has failed: its last recorded model call, nothing, all calls, or its steps too."""

    LAST = "last"
    NONE = "none"
    CALLS = "calls"
    ALL = "all"


class Nack(Model):
    error: str | None = None
    """Cut to 4,096 characters."""
    delay: Duration | None = None
    """In place of the backoff."""
    outcome: Outcome = Outcome.RETRY
    """`retry` costs an attempt, `busy` none, and `dead` gives up now."""
    forget: Forget | None = None  # `last`, or `none` if the outcome is `busy`
    """The recorded calls to make again: the `last` (the default, unless it is `busy`), `none`, all `calls`, or `all`
    with the steps too."""
    forget_steps: Annotated[list[Name], Meta(max_length=BATCH_ITEMS)] = msgspec.field(default_factory=list)
    """By name; an unknown one is passed over. The calls inside them stay recorded."""


class Extend(Model):
    ttl: Timeout | None = None
    """From now; by default the subscription's `ack_timeout`."""
    progress: Raw = NULL
    """For people to look at, in up to 4 KiB."""


class LetterId(str, Field):
    schema = matching("[0-9]{1,16}")

    @classmethod
    def parse(cls, value: object) -> Self:
        if not re.fullmatch("[0-9]{1,16}", text(value)):
            raise ValueError("must be the id of a dead letter")
        return cls(value)


class Retry(Model, kw_only=True):
    forget: Forget = Forget.LAST
    """The recorded calls to make again, as in a nack."""


class RetryAll(Retry):
    subscription: Name
    group: Name | None = None
    """Only the letters of this group."""
    through: LetterId | None = None
    """Only those up to this id, so that what has died since you looked stays."""
    cursor: LetterId | None = None
    limit: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """If it is reached, the reply has the `cursor` for the next call."""


class _Period(Struct):
    through: int
    types: str


class _Record(Struct):
    settings: str  # JSON
    types: str  # joined by spaces
    agent: str  # who declared it; empty if there is a `signer`
    incarnation: str  # random: tells it from a deleted one of the same name
    created: str  # a fence
    start_after: int
    live_after: int  # admits serve the sequences above this, and the back-fill the rest
    earlier: list[_Period] = []  # what `types` was before, oldest first
    paused: bool = False
    # Apart from `settings`, which every sidecar shows.
    secret: str | None = None
    token: str | None = None  # the callback's
    # In place of `agent` while there is a secret, so that a sidecar too old to sign makes no callbacks.
    signer: str = ""
    # The `PROFILE` settings that are set, as JSON. Apart, so that an older sidecar can still change the others.
    profile: str | None = None


class Subscription:
    def __init__(self, name: str, record: str) -> None:
        self.name = name
        self.record = msgspec.json.decode(record, type=_Record)
        self.agent = self.record.agent or self.record.signer  # whose sidecars call back
        self.settings: dict[str, Any] = orjson.loads(self.record.settings)
        if self.record.profile:
            self.settings |= msgspec.json.decode(self.record.profile)
        self.types = Patterns(self.record.types.split())
        self._earlier = [(period.through, Patterns(period.types.split())) for period in self.record.earlier]

    @property
    def input_schema(self) -> bytes | None:
        """As JSON. A reply takes it so, since orjson cannot write every number that a schema may have."""
        return msgspec.json.encode(schema) if (schema := self.settings.get("input_schema")) else None

    def types_at(self, sequence: int) -> Patterns:
        return next((types for through, types in self._earlier if sequence <= through), self.types)

    def covering(self) -> str:
        """One pattern for all that it takes or took."""
        every = [self.record.types, *(period.types for period in self.record.earlier)]
        return Patterns(" ".join(every).split()).covering()


class Status(Struct):
    name: str
    text: str
    backlog: int
    in_flight: int
    parked: int
    dead: int
    oldest_age_ms: int
    backfilling: bool
    held_by: str | None = None
    breaker_state: str | None = None
    trial_at: int | None = None  # when an open breaker becomes half open
    oldest_at: int | None = None
    dispatchable: int = 0
    is_full: bool = False
    suspended: int = 0
    capped: int = 0

    @property
    def version(self) -> str:
        """As `pause_subscription.lua` computes it."""
        return hashlib.sha1(self.text.encode(), usedforsecurity=False).hexdigest()


class Claim(Struct):
    id: str
    subscription: str
    incarnation: str
    attempt: int
    fence: int
    agent: str
    since: int
    expires_at: int
    sequence: int  # where the payload is
    origin: int  # where the event was first logged; lower for a dead letter's retry
    key: str
    packed_head: str = msgspec.field(name="head")
    generation: str | None = None  # only a task has one
    progress: str | None = None
    size: int = 0  # of the payload, and of a task's inputs
    work: str | None = None  # the id of its steps and recorded calls, if it had any when it was claimed

    @property
    def head(self) -> Head:
        return Head.unpack(self.packed_head)


@dataclass(slots=True)
class Delivery:
    claim: Claim
    body: bytes
    extra: dict[str, object] = field(default_factory=dict)

    def view(self) -> dict[str, object]:
        claim = self.claim
        return {
            "id": claim.id,
            "subscription": claim.subscription,
            "attempt": claim.attempt,
            "fence": claim.fence,
            "expires_at": format_time(claim.expires_at),
            "event": orjson.Fragment(event_json(self.body, claim.origin)),
            **self.extra,
        }


class Letter(Struct):
    id: str
    subscription: str
    incarnation: str
    sequence: int
    origin: int
    key: str
    attempts: int
    died_at: int
    packed_head: str | None = msgspec.field(name="head", default=None)
    error: str | None = None
    body: str | None = None

    @property
    def head(self) -> Head | None:
        return Head.unpack(self.packed_head) if self.packed_head else None
