"""How many tokens a call may use, and how many it did."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache

from sidecar.providers.adapter import Inference
from sidecar.providers.proxy.models import Estimate, Usage
from sidecar.providers.proxy.picking import Scalar
from sidecar.providers.settings import ProviderSettings

Fields = Mapping[str, Scalar]

# An image or a file in base64 costs far fewer tokens than text of its length.
_ATTACHMENT = re.compile(rb'(?:;base64,|"data": ?")[A-Za-z0-9+/_=\\-]{1024,}+')
_ATTACHMENT_TOKENS = 1500
_MOST_TOKENS = 10**10


def estimate(call: Inference, settings: ProviderSettings, fields: Fields, start: bytes, unseen_bytes: int) -> Estimate:
    """`start` is as much of the request's body as was looked at."""
    attachments = [match.span() for match in _ATTACHMENT.finditer(start)]
    text_bytes = len(start) - sum(end - begin for begin, end in attachments)
    if not (attachments and attachments[-1][1] == len(start)):
        text_bytes += unseen_bytes
    tokens = math.ceil(text_bytes / settings.bytes_per_token) + _ATTACHMENT_TOKENS * len(attachments)
    cap = _first(fields, call.output_caps)
    usual = settings.default_output_tokens if call.output_caps else 0
    return Estimate(min(tokens, _MOST_TOKENS), usual if cap is None else cap)


@cache
def usage_paths(call: Inference) -> tuple[str, ...]:
    places = filter(None, (*call.usage_at, call.opening_usage_at))
    counts = (*call.input, *call.output, call.total, call.cache_reads)
    return tuple(f"{place}.{count}" for place in places for count in counts if count)


def reported_usage(call: Inference, fields: Fields, is_whole: bool) -> Usage | None:
    def added(counts: Iterable[str | None], *places: str | None) -> int | None:
        found = [_first(fields, (f"{place}.{count}" for place in places if place)) for count in counts if count]
        known = [count for count in found if count is not None]
        return sum(known) if known else None

    used_in = added((*call.input, call.cache_reads), *call.usage_at, call.opening_usage_at)
    used_out, total = added(call.output, *call.usage_at), added([call.total], *call.usage_at)
    if not (used_in or used_out or total):
        return None  # a job that is only queued may report zeros
    if used_out is None and total is not None and used_in is not None:
        used_out = max(0, total - used_in)
    return Usage(used_in, used_out, total, is_whole or not call.has_running_totals)


def token_cost(estimated: Estimate, usage: Usage | None = None) -> dict[str, int]:
    """By dimension. The estimate stands for whatever was not reported."""
    used_in, used_out = estimated
    total = None
    if usage:
        used_in = used_in if usage.input is None else usage.input
        if usage.output is not None:
            used_out = usage.output if usage.is_final else max(used_out, usage.output)
        total = usage.total if usage.is_final else None
    return {"tokens": total or used_in + used_out, "input_tokens": used_in, "output_tokens": used_out}


def _first(fields: Fields, paths: Iterable[str]) -> int | None:
    for path in paths:
        value = fields.get(path)
        if isinstance(value, str) and value.isdecimal() and len(value) < 16:
            value = int(value)  # Google may write a count as text
        if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
            return int(min(value, _MOST_TOKENS))
    return None
