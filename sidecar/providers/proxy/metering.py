"""How many tokens a call may use, and how many it did."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from sidecar.providers.adapter import Inference
from sidecar.providers.proxy.models import Estimate, Usage
from sidecar.providers.proxy.picking import Scalar
from sidecar.providers.settings import ProviderSettings
from sidecar.providers.usage import UsageFormat

Fields = Mapping[str, Scalar]

# An image or a file in base64 costs far fewer tokens than text of its length.
_ATTACHMENT = re.compile(rb'(?:;base64,|"data": ?")[A-Za-z0-9+/_=\\-]{1024,}+')
_ATTACHMENT_TOKENS = 1500
_MOST_TOKENS = 10**10
_REMEMBERED_PATHS = 256
ANSWER_COUNTS = ("n", "best_of", "generationConfig.candidateCount", "generation_config.candidate_count")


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


def most_output(call: Inference, fields: Fields, models_limit: int) -> int:
    """Of all the answers that the request asks for. Some servers read a cap of 0 as none."""
    if not call.output_caps:
        return 0
    answers = max(_first(fields, [path]) or 1 for path in ANSWER_COUNTS)
    cap = max(_first(fields, [path]) or 0 for path in call.output_caps)
    return min((cap or models_limit) * answers, _MOST_TOKENS)


class RecentUsage:
    """What the last call used at each path that no adapter lists. It is the estimate for the next one."""

    def __init__(self) -> None:
        self._by_path: dict[tuple[str, str], Estimate] = {}

    def estimate(self, provider: str, path: str) -> Estimate | None:
        return self._by_path.get((provider, path))

    def note(self, provider: str, path: str, usage: Usage) -> None:
        self._by_path.pop((provider, path), None)
        self._by_path[provider, path] = Estimate(
            usage.input or (0 if usage.output else usage.total) or 0, usage.output or 0
        )
        if len(self._by_path) > _REMEMBERED_PATHS:
            del self._by_path[next(iter(self._by_path))]


@cache
def usage_paths(formats: tuple[UsageFormat, ...]) -> tuple[str, ...]:
    paths: list[str] = []
    for usage in formats:
        counts = [count for count in (*usage.input, *usage.output, usage.total, usage.cache_reads) if count]
        counts += [field for _, field in usage.parts if field not in counts]
        counts += [f"{items}.*.{field}" for _, items in usage.by_modality for field in ("modality", "tokenCount")]
        if usage.steps:
            counts += [f"{usage.steps}.*.{field}" for field in ("type", *counts)]
        paths += (f"{place}.{count}" for place in (*usage.at, usage.opening_at) if place for count in counts)
    return tuple(paths)


def reported_usage(formats: tuple[UsageFormat, ...], fields: Fields, is_final: bool) -> Usage | None:
    only_total = None
    for usage in formats:
        used_in = all_in = _used(usage, fields, (*usage.input, usage.cache_reads), usage.opening_at)
        if not usage.counts_cache_reads:
            used_in = _used(usage, fields, usage.input, usage.opening_at)
        used_out, total = _used(usage, fields, usage.output), _added(fields, [usage.total], *usage.at)
        if used_out is None and total is not None and used_in is not None:
            used_out = max(0, total - used_in)
        if used_in or used_out:
            return Usage(used_in, used_out, total, is_final, _billed(usage, fields, all_in, used_out))
        only_total = only_total or total
    # A job that is only queued may report zeros.
    return Usage(None, None, only_total, is_final) if only_total else None


def _billed(usage: UsageFormat, fields: Fields, used_in: int | None, used_out: int | None) -> dict[str, int]:
    billed = {unit: count for unit, count in (("input", used_in), ("output", used_out)) if count is not None}
    reported = "\n".join(fields)  # most replies have few of the parts, and this is the quick way to tell
    for unit, field in usage.parts:
        if unit not in billed and field in reported and (count := _used(usage, fields, (field,), usage.opening_at)):
            billed[unit] = count
    for direction, items in usage.by_modality:
        for index in itertools.count():
            item = f"{usage.at[0]}.{items}.{index}"
            if f"{item}.modality" not in fields:
                break
            billed[f"{direction}_{fields[f'{item}.modality']}".lower()] = _added(fields, ["tokenCount"], item) or 0
    return billed


def _used(
    usage: UsageFormat, fields: Fields, counts: Sequence[str | None], opening_at: str | None = None
) -> int | None:
    stated = _added(fields, counts, *usage.at, opening_at)
    within = extra = 0
    for index in itertools.count() if usage.steps else ():
        step = f"{usage.at[0]}.{usage.steps}.{index}"
        if f"{step}.type" not in fields:
            break
        if fields[f"{step}.type"] in usage.extra_steps:
            extra += _added(fields, counts, step) or 0
        else:
            within += _added(fields, counts, step) or 0
    # The stated counts may be only the last model's, and a stream's counts never truly fall below its first ones.
    return max(max(stated or 0, within) + extra, _added(fields, counts, opening_at) or 0) or stated


def _added(fields: Fields, counts: Iterable[str | None], *places: str | None) -> int | None:
    """Each count is from the first place that has it."""
    found = [_first(fields, (f"{place}.{count}" for place in places if place)) for count in counts if count]
    known = [count for count in found if count is not None]
    return sum(known) if known else None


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
