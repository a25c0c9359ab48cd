"""Names, keys and ids, and how a caller's text is shown in messages."""

import difflib
import hashlib
import re
from collections.abc import Iterable

from sidecar.core.formats.limits import NAME_BYTES, REFERENCE_BYTES

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_WORD = re.compile(r"[^._-]+[._-]?")
_SHOWN_CHARACTERS = 80
_NEAR = 0.75  # enough for two swapped letters among four
_MOST_LISTED = 30


def check_name(name: str, most_bytes: int = NAME_BYTES) -> str:
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise ValueError("must be UTF-8 text") from None
    if not 1 <= size <= most_bytes:
        raise ValueError(f"must be 1 to {most_bytes} bytes long, not {size}")
    if _CONTROL.search(name):
        raise ValueError("must not contain control characters")
    if name in (".", ".."):
        raise ValueError("must not be '.' or '..'")
    return name


def check_reference(text: str) -> str:
    return check_name(text, REFERENCE_BYTES)


def check_region(name: str) -> str:
    """In lower case, since it is part of subjects and of variables' names."""
    if not re.fullmatch("[a-z0-9][a-z0-9_-]{0,31}", name.strip().lower()):
        raise ValueError(f"a region's name has 1 to 32 letters, digits, '-' and '_', unlike {shown(name)}")
    return name.strip().lower()


def digest(*parts: str) -> str:
    """A short, safe stand-in for some names. Names have no control characters, so the joint is unambiguous."""
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()


def shown(value: object) -> str:
    """A caller's value, escaped and cut short for use in a message."""
    text = repr(value[: _SHOWN_CHARACTERS + 1] if isinstance(value, str) else value)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one may be a slip for, if any."""
    by_lower_case = {option.lower(): option for option in known}
    name = name[:NAME_BYTES].lower()
    matches = difflib.get_close_matches(name, by_lower_case, cutoff=_NEAR)
    return next((by_lower_case[match] for match in matches if _ends_alike(name, match)), None)


def _ends_alike(one: str, other: str) -> bool:
    """Without the words that both begin with, such as "redis_", which would make any two look alike."""
    ours, theirs = _WORD.findall(one), _WORD.findall(other)
    while ours[1:] and theirs[1:] and ours[0] == theirs[0]:
        del ours[0], theirs[0]
    return difflib.SequenceMatcher(None, "".join(theirs), "".join(ours)).ratio() >= _NEAR


def advice(name: str, known: Iterable[str]) -> str:
    """What follows the refusal of an unknown name: the one that it is near, or else all, unless they are many."""
    options = list(known)
    if suggestion := nearest(name, options):
        return f"; the nearest known one is {shown(suggestion)}"
    if not options:
        return "; this call takes none"
    return f"; the known ones are {', '.join(map(shown, options))}" if len(options) <= _MOST_LISTED else ""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The sentence that refuses an unknown field or parameter."""
    return f"Unknown {kind} {shown(name)}{advice(name, known)}."
