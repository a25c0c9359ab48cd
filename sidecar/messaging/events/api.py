"""/v1/events"""

from typing import Annotated

from sidecar.api.call import Call
from sidecar.api.feed import replies, serve_feed
from sidecar.api.openapi.shapes import named, record, shape
from sidecar.api.openapi.values import PATTERN, SEQUENCE, TYPE, batch, matching
from sidecar.api.operation import Errors, Operations, Reply, Requires, Tag
from sidecar.api.params import RESUMING, TRACING, Limit, Param, a_cursor, a_name, a_wait, checked, parse_cursor
from sidecar.api.policy.rights import ANYONE
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import as_batch, is_array, read_document
from sidecar.core.formats.names import check_name
from sidecar.core.formats.patterns import MOST_PATTERNS, Patterns, check_pattern
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import format_sequence
from sidecar.core.namespace import random_id
from sidecar.messaging.events.binary_mode import is_binary_mode, parse_binary_event
from sidecar.messaging.events.feed import NOW, LogFeed, RunIndex
from sidecar.messaging.events.models import READ, Event, parse_event, parse_events
from sidecar.messaging.events.service import EventService, PublishStep
from sidecar.messaging.events.shapes import EVENT, NEW_EVENT
from sidecar.messaging.events.spans import EventSpans

_RECEIPT = named("Receipt", record(id="q-17", sequence=SEQUENCE, duplicate=False))
_PUBLISHING_HEADERS = {
    "Idempotency-Key": a_name("The default `id`; in a batch, with `-0`, `-1`..."),
    **TRACING,
    "ce-type": Param(TYPE, "Selects binary mode: each attribute is a `ce-` header, and the body is the data."),
    "ce-id": a_name("The `id`, in binary mode."),
}
_TYPES = Param(
    shape([PATTERN]) | {"maxItems": MOST_PATTERNS},
    "Repeated, or with commas; `>` by default.",
    ["research.>"],
    parse=check_pattern,
    default=[">"],
)

operations = Operations(Tag("events", "The durable log of CloudEvents."), gate=Requires.LOG)


def _refusals(steps: list[PublishStep]) -> Errors:
    return [error for step in steps for error in step.errors]


@operations(
    "POST /v1/events",
    "publish",
    {202: Reply("In the log and in the matching queues.", {"anyOf": [_RECEIPT, record(events=[_RECEIPT])]})},
    needs=ANYONE,  # `EventService` checks the right to each type, since an ack's events pass there too
    gate=Requires.AFTER_CHECKS,
    headers=_PUBLISHING_HEADERS,
    body={"anyOf": [NEW_EVENT, batch(NEW_EVENT)]},
    example={"type": "research.done", "id": "q-17", "run": "r1", "data": {"sources": 12}},
    more_examples={"batch": [{"type": "page.found", "priority": 9}, {"type": "page.due", "notbefore": "10m"}]},
    errors=_refusals,
)
async def publish(service: EventService, spans: EventSpans | None, call: Call, body: bytes) -> object:
    """Publish an event or a batch.

    A batch is checked whole and logged in order. A repeat within the dedup window gets the first one's `sequence`. It
    needs only NATS; while Redis is away, the event is queued later.

    In binary mode, a JSON body becomes `data`, other UTF-8 becomes a string in `data`, and anything else `data_base64`.
    A header's value is unquoted if it is a quoted string, and then percent-decoded. `ce-artifacts` is a JSON array, or
    a list with commas.
    """
    events, is_batch = _parse_events(call, body)
    _fill_from_headers(call, events, is_batch)
    published = await (spans.publish(service, events) if spans else service.publish(events))
    receipts = [{"id": it.id, "sequence": format_sequence(it.sequence), "duplicate": it.duplicate} for it in published]
    return {"events": receipts} if is_batch else receipts[0]


def _parse_events(call: Call, body: bytes) -> tuple[list[Event], bool]:
    if is_binary_mode(call.headers):
        return [parse_binary_event(call.headers, body)], False
    document = read_document(body)
    if is_array(document):
        return parse_events(as_batch(document), "events"), True
    return [parse_event(document)], False


def _fill_from_headers(call: Call, events: list[Event], is_batch: bool) -> None:
    key = call.idempotency_key
    for index, event in enumerate(events):
        if "id" not in event.attributes:
            if key and is_batch:
                event.attributes["id"] = checked(
                    "The Idempotency-Key header with an index", check_name, f"{key}-{index}"
                )
            else:
                event.attributes["id"] = key or random_id()
        if call.traceparent:
            event.attributes.setdefault("traceparent", call.traceparent)


def _parse_after(text: str) -> int:
    return NOW if text.strip().lower() == "now" else parse_cursor(text)


@operations(
    "GET /v1/events",
    "readEvents",
    replies("events", EVENT),
    needs=lambda types: map(READ, types),
    viewers=True,
    headers=RESUMING,
)
async def read(
    kernel: Kernel,
    index: RunIndex | None,
    call: Call,
    types: Annotated[list[str], _TYPES],
    run: Annotated[str | None, a_name("Only this run's.", "r1")],
    after: Annotated[
        int | None,
        Param(
            matching("now|[0-9]{1,16}"), "A cursor, or `now`. By default, the oldest event.", "0", parse=_parse_after
        ),
    ],
    cursor: Annotated[int | None, a_cursor(parse_cursor)],
    limit: Limit,
    wait: Annotated[float, a_wait("there is an event")],
) -> object:
    """Read or follow the log, claiming nothing.

    An empty page means that you are at the end. If the log was trimmed beyond the cursor, `gap` says so at once. With
    `run`, the events are found by the audit trail's index, so a read does not grow with the log.

    With `Accept: text/event-stream` it follows the log, and each message's `id` is its cursor. A stream with no event
    to begin with sends an `id` alone. Some libraries, such as npm's `eventsource`, pass that over: with those, begin at
    the `cursor` of a plain `after=now` call.
    """
    if len(types) > MOST_PATTERNS:
        raise InvalidRequest(f"The query parameter 'types' may have {MOST_PATTERNS} patterns, not {len(types)}.")
    resumed = call.resumed_at(parse_cursor)
    given = after if after or cursor is None else cursor
    feed = LogFeed(kernel, index, Patterns(types), run)
    await feed.open(given if resumed is None else resumed)
    return await serve_feed(call, feed, "events", limit, wait)
