"""Names, keys and ids, and how a caller's text is shown in messages."""

import difflib
import hashlib
import re
from collections.abc import Iterable

from sidecar.core.formats.limits import NAME_BYTES

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_SHOWN_CHARACTERS = 80


def check_name(name: str) -> str:
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise ValueError("must be UTF-8 text") from None
    if not 1 <= size <= NAME_BYTES:
        raise ValueError(f"must be 1 to {NAME_BYTES} bytes long, not {size}")
    if _CONTROL.search(name):
        raise ValueError("must not contain control characters")
    if name in (".", ".."):
        raise ValueError("must not be '.' or '..'")
    return name


def digest(*parts: str) -> str:
    """A short, safe stand-in for some names. Names have no control characters, so the joint is unambiguous."""
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()


def shown(value: object) -> str:
    """A caller's value, escaped and cut short for use in a message."""
    text = repr(value[: _SHOWN_CHARACTERS + 1] if isinstance(value, str) else value)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def nearest(name: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(name[:NAME_BYTES], list(known), n=1, cutoff=0)
    return matches[0] if matches else None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The sentence that refuses an unknown field or parameter."""
    suggestion = nearest(name.lower(), known)
    advice = f"the nearest known one is '{suggestion}'" if suggestion else "this call takes none"
    return f"Unknown {kind} {shown(name)}; {advice}."
