"""The W3C's `traceparent`."""

import re
from collections.abc import Mapping

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def is_traceparent(text: str) -> bool:
    return _TRACEPARENT.fullmatch(text) is not None


def traceparent_in(headers: Mapping[str, str]) -> str | None:
    """As the W3C asks, a header that is not understood is ignored."""
    text = headers.get("traceparent")
    return text if text and is_traceparent(text) else None
