"""The settings of a subscription, as callers send them."""

from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from sidecar.api.openapi.shapes import Schema, about
from sidecar.api.openapi.values import DURATION, TIME, UNIX_TIME, matching
from sidecar.core.formats.changes import changes_to
from sidecar.core.formats.durations import parse_duration, plain_seconds
from sidecar.core.formats.fields import Choice, Duration, Field, Name, Pattern, Timeout, Token, text
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.models import Model
from sidecar.core.formats.patterns import MOST_PATTERNS
from sidecar.core.formats.signatures import SigningSecret
from sidecar.core.formats.times import parse_moment

LONGEST_URL = 2048
# The settings that say what an agent is to those who call it. Scripts read none of them.
PROFILE = ("description", "input_schema", "a2a")
LONGEST_DESCRIPTION = 2000
INPUT_SCHEMA_BYTES = 16 * 1024
USUAL_LONGEST_BACKOFF = 300


class Start(Field):
    """`new`, `all`, seconds back, or an RFC 3339 time."""

    schema: ClassVar[Schema] = {"anyOf": [{"type": "string", "enum": ["new", "all"]}, DURATION, TIME, UNIX_TIME]}

    def __init__(self, value: str | float) -> None:
        self.value = value

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, str) and (word := value.strip().lower()) in ("new", "all"):
            return cls(word)
        with suppress(ValueError):  # first, so that 100 years in seconds still reach back, and are no future time
            return cls(plain_seconds(parse_duration(value)))
        try:
            return cls(parse_moment(value))
        except ValueError as error:
            raise ValueError(f"{error}, nor 'new' or 'all'") from None

    def to_json(self) -> object:
        return self.value


class Url(str, Field):
    schema = about(matching(r"https?://[^\s\\]+", LONGEST_URL), "Its host is loopback or in SIDECAR_CALLBACK_HOSTS.")

    @classmethod
    def parse(cls, value: object) -> Self:
        url = text(value).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        # Parsers disagree on what the host is when a URL has a backslash or white space.
        if not is_valid or len(url) > LONGEST_URL or not url.isprintable() or "\\" in url or " " in url:
            raise ValueError(f"must be an http or https URL of at most {LONGEST_URL} characters")
        return cls(url)


class Description(str, Field):
    schema = about(
        {"type": "string", "pattern": r"\S", "maxLength": LONGEST_DESCRIPTION},
        "What the agent does, for a model to read. With it, the subscription is an MCP tool.",
    )

    @classmethod
    def parse(cls, value: object) -> Self:
        if not 0 < len(description := text(value).strip()) <= LONGEST_DESCRIPTION:
            raise ValueError(f"must be text of 1 to {LONGEST_DESCRIPTION} characters")
        return cls(description)


_ONLY_OBJECT = about({"type": "string", "enum": ["object"]}, "A tool's arguments are always an object.")


class InputSchema(Field):
    """A JSON Schema. `SubscriptionService` has it vetted, which takes another process."""

    schema = about(
        {"type": "object", "required": ["type"], "properties": {"type": _ONLY_OBJECT}},
        "The JSON Schema of its MCP tool's arguments, of at most 16 KiB.",
    )

    is_json = True

    def __init__(self, value: dict[str, Any]) -> None:
        self.value = value
        self.document = msgspec.json.encode(value)

    @classmethod
    def parse(cls, value: object) -> Self:
        if not isinstance(value, dict) or value.get("type") != "object":
            raise ValueError('must be a JSON Schema with "type": "object", since a tool\'s arguments have names')
        if (size := len((parsed := cls(value)).document)) > INPUT_SCHEMA_BYTES:
            raise ValueError(f"is {size} bytes, over the size limit of {INPUT_SCHEMA_BYTES} (16 KiB)")
        return parsed

    def to_json(self) -> object:
        return self.value


class Backoff(Model):
    initial: Duration = Duration(1)
    """The delay after the first nack."""
    max: Duration | None = None
    """The longest delay; by default 5 minutes, or `initial` if that is longer."""

    def __post_init__(self) -> None:
        if self.max is None:
            self.max = Duration(max(USUAL_LONGEST_BACKOFF, self.initial))


class CallbackProtocol(Choice):
    HTTP = "http"
    A2A = "a2a"


class Callback(Model):
    url: Url
    concurrency: Annotated[int, Meta(ge=1, le=BATCH_ITEMS)] = 1
    """The most deliveries that each sidecar has unsettled."""
    protocol: CallbackProtocol = CallbackProtocol.HTTP
    """With `a2a`, the `url` is an outside agent's base, or that of its card if it ends in `.json`."""
    token: Token | None = None
    """For A2A, the bearer token. A `PATCH` that changes `url` must give it again, or `null`."""

    @property
    def is_a2a(self) -> bool:
        return self.protocol is CallbackProtocol.A2A

    def stored(self) -> dict[str, object]:
        """Never the token, and no field that a sidecar of format 1 would refuse in a PATCH."""
        return {"url": self.url, "concurrency": self.concurrency} | ({"protocol": self.protocol} if self.is_a2a else {})


class Breaker(Model):
    failures: Annotated[int, Meta(ge=1, le=1_000_000)] = 5
    """In a row: nacks, expiries and dropped connections, but not `busy`."""
    cooldown: Timeout = Timeout(30)
    """Then one trial goes out, whose ack closes the breaker."""


class Fair(Model):
    max_in_flight: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """For each tenant. The others pass one that is at its limit."""
    max_backlog: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    """At this backlog of its own, a tenant's publishers get a 429."""


class Order(Choice):
    NONE = "none"
    SUBJECT = "subject"
    STRICT = "strict"


class SubscriptionSettings(Model):
    types: Annotated[list[Pattern], Meta(max_length=MOST_PATTERNS)] = msgspec.field(default_factory=list)
    """With none, it gets only the tasks addressed to it. A change applies to later events."""
    start: Start = Start(600)
    """What a new subscription takes from the log: nothing, all, or from a duration back or a time."""
    ack_timeout: Timeout = Timeout(900)
    """How long a delivery stays claimed without an extend."""
    max_attempts: Annotated[int, Meta(ge=1, le=1_000_000)] = 10
    """After this many failed or expired attempts, the event is a dead letter."""
    backoff: Backoff = msgspec.field(default_factory=Backoff)
    """The delay after a nack doubles each time, less up to a quarter at random. `busy` nacks count apart."""
    callback: Callback | None = None
    """The sidecars of the agent that last gave its `url` POST each delivery to it."""
    status_url: Url | None = None
    """Gets one GET for each delivery that has been silent for SIDECAR_WATCHDOG_STALE, from the sidecar that dispatched
    it, with `{delivery}`, `{run}`, `{task}` and `{event}` filled in. It answers 200 with a `status`: `running` (and any
    `progress`), `done` with an `ack`, or `failed` with an `error`. A 404 has the work dispatched again; anything else
    changes nothing."""
    max_in_flight: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000
    """The most deliveries that are claimed. Events that wait for a retry do not count."""
    budget: Name | None = None
    """Each dispatch takes 1 from its `requests`, and is not refunded. Callers in its line go first, unless the event
    has a higher priority. It must exist when it is first named; once it is deleted, nothing goes out."""
    max_backlog: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    """At this backlog, publishing a matching event is a 429, even a repeat. Emits and tasks are never refused. It is
    checked before the write, so a batch can pass it; while Redis is away, by what the sidecar last saw."""
    breaker: Breaker | None = None
    """Stops dispatch after failures. `sidecar.breaker.opened` and `.closed` announce that."""
    order: Order = Order.NONE
    """One event at a time, for each subject or in all. With `subject`, events without one are unordered, and priority
    decides only between subjects. A retried dead letter joins the back of its line."""
    debounce: Duration | None = None
    """An event waits this long for a later one of its type and subject, or of its type if it has none. Tasks never
    do."""
    secret: SigningSecret | None = None
    """`whsec_` and 24 to 64 bytes in base64. `webhook-id` is the delivery's id in a callback. A signature does not
    cover the URL, so in a status request it is `status_<that id>_<random>`. A sidecar that is too old to sign sends
    status requests unsigned, and no callbacks."""
    fair: Fair | None = None
    """Tenants take turns within a priority."""
    ageing: Timeout | None = None
    """An event gains one priority for each such time that it has been ready."""
    description: Description | None = None
    input_schema: InputSchema | None = None
    a2a: bool = False
    """Offers the agent over A2A. It needs a `description`."""

    def __post_init__(self) -> None:
        self.debounce = self.debounce or None


SubscriptionChanges: Any = changes_to(SubscriptionSettings)
