"""/v1/audit"""

from typing import Annotated

import msgspec
import orjson

from sidecar.api.call import Call
from sidecar.api.feed import replies, serve_feed
from sidecar.api.openapi.shapes import maybe, named, page, record, such_as, unset
from sidecar.api.openapi.values import A_HASH, SHA, TEXT, TIME, matching
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import RESUMING, Cursor, Limit, Param, a_cursor, a_name, a_wait, parse_cursor
from sidecar.api.policy.rights import VIEW
from sidecar.ops.audit.models import Verdict, check_hash
from sidecar.ops.audit.segments import FIELDS
from sidecar.ops.audit.service import AuditService

_RECORD = named(
    "AuditRecord",
    record(
        seq=42,
        time=TIME,
        action="delivery.acked",
        agent=maybe("writer"),
        run=maybe("r1"),
        task=unset(TEXT),
        event=maybe("q-17"),
        trace_id=unset(TEXT),
    )
    | {"additionalProperties": True, "description": "Each action adds fields of its own."},
)
_SOUND = msgspec.to_builtins(Verdict(head=A_HASH, records=42, blocks=7, first_seq=1, last_seq=42))
Run = Annotated[str | None, a_name("Only records with this `run`.")]
Agent = Annotated[str | None, a_name("Only records with this `agent`.")]
EventId = Annotated[str | None, a_name("Only records with this `event`.")]

operations = Operations(Tag("audit", "A hash-chained record of every transition, without payloads."), allows_head=False)


@operations(
    "GET /v1/audit",
    "readAudit",
    replies("records", _RECORD),
    needs=VIEW,
    gate=Requires.NOTHING,  # a stream may begin during an outage
    headers=RESUMING,
)
async def read(
    service: AuditService,
    call: Call,
    event: EventId,
    run: Run,
    agent: Agent,
    after: Annotated[int | None, Param(matching("[0-9]{1,16}"), "A `seq`, or a cursor.", "0", parse=parse_cursor)],
    cursor: Annotated[int | None, a_cursor(parse_cursor)],
    limit: Limit,
    wait: Annotated[float, a_wait("a record matches")],
) -> object:
    """Read or follow the audit trail.

    With `Accept: text/event-stream` it follows the trail.

    Filters combine, and a short page is the last for now. It works while Redis is away. It checks no hashes, and passes
    over a block that cannot be read or repeats an earlier one. If NATS loses the whole trail, `seq` begins again at 1,
    and earlier cursors mean nothing.
    """
    resumed = call.resumed_at(parse_cursor)
    # The later one wins, so that a client can add the cursor to the query that it began with.
    start = max((it for it in (after, cursor) if it is not None), default=None) if resumed is None else resumed
    return await serve_feed(call, service.feed(_filters(event, run, agent), start), "records", limit, wait)


@operations("GET /v1/audit/latest", "readLatestAudit", ok(page("records", _RECORD)), needs=VIEW, gate=Requires.LOG)
async def latest(service: AuditService, event: EventId, run: Run, agent: Agent, cursor: Cursor, limit: Limit) -> object:
    """Read the audit trail, newest first."""
    records, last = await service.latest(_filters(event, run, agent), cursor, limit)
    return {"records": list(map(orjson.Fragment, records)), "cursor": last and str(last)}


@operations(
    "GET /v1/audit/verify",
    "verifyAudit",
    ok(such_as(Verdict, _SOUND), "The verdict, good or bad."),
    needs=VIEW,
    gate=Requires.BOTH,
)
async def verify(
    service: AuditService,
    head: Annotated[str | None, Param(SHA, "An earlier head, which the chain must still have.", parse=check_hash)],
) -> object:
    """Check the chain for gaps and edits.

    It needs both backends. The first 100 problems are listed, each with its `block`, a sequence in the audit stream:

    - `edited`: it does not have the hash that the next block, or Redis, has for it.
    - `corrupt`: it cannot be read, or has the wrong number of lines.
    - `inserted`: it repeats the `seq` of earlier records.
    - `missing`: records are gone that neither their retention nor `drop_oldest` took.
    - `unknown_head`: no block has the hash in `head`.
    """
    return msgspec.to_builtins(await service.verify(head))


def _filters(*values: str | None) -> dict[str, str]:
    return {field: value for field, value in zip(FIELDS, values, strict=True) if value}
