"""What a provider's 429 means for its budget."""

import re
from collections.abc import Iterator, Mapping

import orjson

from sidecar.providers.adapter import RateLimits
from sidecar.providers.provider import Provider
from sidecar.providers.retry_after import retry_after

_UNITS = {"ms": 0.001, "millisecond": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "minute": 60, "h": 3600}
_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})s?(?![a-z])")
_DURATION = re.compile(rf"(?:^|\bin ~?)((?:{_PART.pattern})+)")
# At any host: a request that is larger than the limit, or a day's quota.
_LASTING = dict.fromkeys(
    ("error.message", "message", "detail"), r"(?i)request too large|per[ _-]day|daily (rate |token )?(limit|quota)"
)


def pause_for(provider: Provider, headers: Mapping[str, str], body: bytes, now: float) -> float:
    """Seconds; 0 if waiting would not help."""
    rules, settings = provider.adapter.rate_limits, provider.settings
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        document = None
    if isinstance(document, list) and document:
        document = document[0]  # as Gemini's JSON streams have it
    lasting = (*_LASTING.items(), *rules.lasting.items())
    if any(words.encode() in body for words in settings.no_pause_on) or any(
        re.search(pattern, text) for path, pattern in lasting for text in _texts(document, path)
    ):
        return 0
    stated = next((wait for wait in _stated_waits(rules, headers, document, now) if wait is not None), None)
    return min(settings.default_pause if stated is None else stated, settings.max_pause)


def _stated_waits(
    rules: RateLimits, headers: Mapping[str, str], document: object, now: float
) -> Iterator[float | None]:
    """The most exact first: a reset header tells when a limit is whole again, which is later than need be."""
    yield retry_after(headers, now)
    for path in rules.delay_fields:
        yield from map(_duration, _texts(document, path))
    resets = [
        headers.get(reset, "") for remaining, reset in rules.reset_headers.items() if headers.get(remaining) == "0"
    ]
    waits = (_duration(reset) or retry_after({"Retry-After": reset}, now) for reset in resets)
    yield max(filter(None, waits), default=None)


def _duration(text: str) -> float | None:
    match = _DURATION.search(text)
    return sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(match[1])) if match else None


def _texts(document: object, path: str) -> list[str]:
    values = [document]
    for step in path.split("."):
        if step == "*":
            values = [item for value in values if isinstance(value, list) for item in value]
        else:
            values = [value.get(step) for value in values if isinstance(value, dict)]
    return [value for value in values if isinstance(value, str)]
