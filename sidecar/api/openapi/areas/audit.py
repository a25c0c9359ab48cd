"""/v1/audit"""

import msgspec

from sidecar.api.openapi.operations import PAGING, RESUMING, Area, Operation, Parameter, Reply, name, ok, wait
from sidecar.api.openapi.shapes import about, maybe, named, page, record, such_as, unset
from sidecar.api.openapi.values import A_HASH, SHA, TEXT, TIME, matching
from sidecar.ops.audit.models import Verdict
from sidecar.ops.audit.segments import FIELDS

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
_FILTERS = {field: name(f"Only records with this `{field}`.") for field in FIELDS}
_SOUND = msgspec.to_builtins(Verdict(head=A_HASH, records=42, blocks=7, first_seq=1, last_seq=42))

AREA = Area(
    "audit",
    "A hash-chained record of every transition, without payloads.",
    {},
    [
        Operation(
            "GET /v1/audit",
            "readAudit",
            "Read or follow the audit trail",
            {
                200: Reply(
                    "Oldest first.", record(records=[_RECORD], cursor=about("42", "Never null.")), {"message": _RECORD}
                )
            },
            note="With `Accept: text/event-stream` it follows the trail.",
            query={
                **_FILTERS,
                "after": Parameter(matching("[0-9]{1,16}"), "A `seq`, or a cursor.", "0"),
                **PAGING,
                **wait("a record matches"),
            },
            headers=RESUMING,
        ),
        Operation(
            "GET /v1/audit/latest",
            "readLatestAudit",
            "Read the audit trail, newest first",
            ok(page("records", _RECORD)),
            query={**_FILTERS, **PAGING},
        ),
        Operation(
            "GET /v1/audit/verify",
            "verifyAudit",
            "Check the chain for gaps and edits",
            ok(such_as(Verdict, _SOUND), "The verdict, good or bad."),
            query={"head": Parameter(SHA, "An earlier head, which the chain must still have.")},
        ),
    ],
)
