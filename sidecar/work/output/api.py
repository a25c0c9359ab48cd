"""A delivery's output, and a run's."""

from typing import Annotated

from msgspec import Raw

from sidecar.api import feed
from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.http.sse import EventStream
from sidecar.api.openapi.shapes import Sometimes, about, maybe, named, record, shape, word
from sidecar.api.openapi.values import JSON, one_of
from sidecar.api.operation import Operations, Reply, Requires, Tag
from sidecar.api.params import RESUMING, Limit, Param, a_cursor, a_wait
from sidecar.api.policy.rights import ANYONE
from sidecar.core.errors import InvalidRequest, NotFound, UpgradePending
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.messaging.queues.api.deliveries import DeliveryId, to_settle
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.messaging.queues.settling import Settler
from sidecar.work.output.models import START, Format, Position, Saying, read_said
from sidecar.work.output.service import OutputService
from sidecar.work.runs.api import RunId
from sidecar.work.runs.models import RunConflict

_PAGE_CHARACTERS = 1024 * 1024

ITEM = named(
    "OutputItem",
    record(
        kind=word("text", "data", "task", "reset", "end"),
        run="r1",
        task=maybe("draft"),
        attempt=maybe(1),
        dispatch=Sometimes(about("1896082200000000", "A `reset` takes back the text and data that have its own.")),
        text=Sometimes("The tide"),
        data=Sometimes(JSON),
        state=Sometimes(about("running", "Of the task, or for `end` of the run.")),
    ),
)
REPLIES = feed.replies("output", ITEM) | {204: Reply("A stream has been resumed at the run's `end`.")}
After = Annotated[Position, a_cursor(Position.parse, START)]
InFormat = Annotated[
    Format | None, Param(one_of(Format), "Stream it from the start, as the events of that client.", parse=Format.parse)
]
UntilOutput = Annotated[float, a_wait("there is more output")]

operations = Operations(Tag("output", "What workers say while they work."), before_use=True)


@operations(
    "POST /v1/deliveries/{id}/output",
    "sayOutput",
    {202: Reply("Taken.", record(accepted=about(1, "How many items, without those whose `key` had been said.")))},
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    body={"anyOf": [shape(Saying), {"type": "array", "items": shape(Saying), "maxItems": BATCH_ITEMS}]},
    example={"text": "The tide"},
    more_examples={"once for this work": [{"data": {"tool": "search"}, "key": "call_1"}]},
    errors=[NotFound, DeliveryLost, RunConflict, UpgradePending],
)
async def say(service: OutputService, settler: Settler, call: Call, id: DeliveryId, body: Raw) -> object:
    """Say something to those who watch the run.

    An item has `text` or `data`. One with a `key` is said once for this work.

    A request may have 512 KiB, and does not extend the delivery. The work must have a `run`; for an event whose run has
    ended or is another tenant's, it is a 409. If no such run exists, the output is under that id and never has an
    `end`.
    """
    items, receipt = read_said(body), call.receipt
    await settler.require_settleable(id)
    return {"accepted": await (await service.speaker(id)).say(items, receipt)}


@operations(
    "GET /v1/runs/{id}/output",
    "readOutput",
    REPLIES,
    needs=ANYONE,
    gate=Requires.BOTH,
    headers=RESUMING,
    errors=[NotFound],
)
async def read(
    service: OutputService, call: Call, id: RunId, after: After, limit: Limit, wait: UntilOutput, format: InFormat
) -> object:
    """Read a run's output, with that of its descendants.

    A stream ends with the run.

    It has the descendants until then; read an undo run, or a detached child that goes on, by its own id. Any agent that
    knows the id may read it.

    `task` comes at each dispatch and at each task's end. Those are stored only from the run's first output or reader
    on; for the time before, they show the latest start and end of its first 256 tasks. In a namespace that has never
    had output, they come when the run ends.

    `reset` takes back what a task has said since its last suspension, and frees those keys. It comes at once after a
    nack, and after an expiry with the next dispatch. What was said before a cancel stays, and so does a failed task's
    until it is retried. After a retry of the run, an `end` may stand amid the rest.
    """
    return await serve_output(call, service, id, after, limit, wait, format=format)


async def serve_output(
    call: Call,
    service: OutputService,
    run_id: str,
    after: Position,
    limit: int,
    wait: float,
    created: int | None = None,
    format: Format | None = None,
    body: bytes = b"",
    page_characters: int = _PAGE_CHARACTERS,
) -> object:
    """As a page, a long poll or a stream. `body` is what the client of a format has posted."""
    if format:
        from sidecar.work.output.formats import Chat  # most sidecars never need it

        if after != START:
            raise InvalidRequest(f"format={format} always starts at the beginning; leave out 'after'.")
        created = await service.created_of(run_id) if created is None else created
        return Streamed(Chat(service, run_id, created, format, body).serve)
    async with service.open(run_id, call.resumed_at(Position.parse) or after, created) as output:
        if not call.wants_stream:
            output.most_characters = page_characters
            return await feed.serve_feed(call, output, "output", limit, wait)
        if output.is_over:
            return Answer(b"", 204, {})  # which stops an `EventSource` from connecting again

    async def serve(stream: EventStream) -> None:
        async with output:
            await feed.follow(output, limit, stream)

    return Streamed(serve)
