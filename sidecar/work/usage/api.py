"""/v1/usage"""

import math
import re
from datetime import date
from typing import Annotated

import msgspec

from sidecar.api.openapi.shapes import Sometimes, maybe, page, record
from sidecar.api.openapi.values import TEXT, one_of
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Limit, Param, a_cursor, a_name
from sidecar.api.policy.rights import TENANTS, VIEW
from sidecar.core.formats.names import shown
from sidecar.core.formats.times import format_time, parse_moment, parse_time
from sidecar.core.kernel import Kernel
from sidecar.work.usage.models import Dimension, Group, Usage, UsageQuery
from sidecar.work.usage.service import UsageService
from sidecar.work.usage.shapes import USAGE

_DAY_SECONDS = 86400
_ROW = record(
    USAGE,
    day=Sometimes("2030-01-31"),
    tenant=Sometimes(maybe("acme")),
    subscription=Sometimes(maybe("writer")),
    provider=Sometimes(maybe("openai")),
    model=Sometimes(maybe("gpt-5")),
)


def _parse_day(text: str) -> str | float:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
        return f"{date.fromisoformat(text.strip())}T00:00:00Z"
    return parse_moment(text)


def _a_day(description: str) -> Param:
    return Param(TEXT, f"{description} A date, a time, or a duration for that long ago.", parse=_parse_day)


def _in_days(moment: str | float, now: float) -> float:
    return (parse_time(moment) if isinstance(moment, str) else now - moment) / _DAY_SECONDS


def _parse_cursor(text: str) -> Group:
    try:
        group: Group = msgspec.msgpack.decode(bytes.fromhex(text), type=Group)
    except (ValueError, msgspec.DecodeError):
        raise ValueError(f"{shown(text)} is not a cursor from an earlier reply") from None
    return group


def _row(by: frozenset[Dimension], group: Group, usage: Usage) -> dict[str, object]:
    values = (format_time(group[0] * _DAY_SECONDS * 1000)[:10], *group[1:])
    return {it.value: value or None for it, value in zip(Dimension, values, strict=True) if it in by} | usage.view()


operations = Operations(Tag("usage", "What calls and tools have cost."), gate=Requires.REDIS)


@operations(
    "GET /v1/usage",
    "listUsage",
    ok(page("usage", _ROW)),
    needs=lambda tenant: [TENANTS(tenant) if tenant else VIEW.need],
    viewers=True,
)
async def index(
    service: UsageService,
    kernel: Kernel,
    by: Annotated[
        list[Dimension] | None,
        Param(
            {"type": "array", "items": one_of(Dimension)},
            "A row for each combination of these. Without any, one row has the total.",
            parse=Dimension.parse,
        ),
    ],
    tenant: Annotated[str | None, a_name("Only this tenant's.")],
    since: Annotated[str | float | None, _a_day("From the day that has this moment.")],
    until: Annotated[str | float | None, _a_day("Only days that begin before then.")],
    cursor: Annotated[Group | None, a_cursor(_parse_cursor)],
    limit: Limit,
) -> object:
    """Sum up usage.

    It is kept by whole days in UTC. Rows are in order of day, tenant, subscription, provider and model.

    A key is null for calls that have none. A day keeps 25,000 combinations; later ones are summed for their tenant,
    with `(other)` for the rest, and past 50,000 rows a new tenant is `(other)` too. That affects no run's figures and
    no cap. A call of no delivery, run or tenant is counted a moment later, and waits in its sidecar's memory while
    Redis is away.
    """
    now = kernel.now()
    first = 0 if since is None else math.floor(_in_days(since, now))
    last = 2**31 if until is None else math.ceil(_in_days(until, now)) - 1
    query = UsageQuery(frozenset(by or ()), tenant, first, last)
    rows, after = await service.page(query, cursor, limit)
    return {"usage": [_row(query.by, *row) for row in rows], "cursor": after and msgspec.msgpack.encode(after).hex()}
