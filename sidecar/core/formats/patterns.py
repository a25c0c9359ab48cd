"""Event types, and the patterns that select them."""

import re
from collections.abc import Iterable

from sidecar.core.formats.limits import NAME_BYTES
from sidecar.core.formats.names import shown

SYSTEM_PREFIX = "sidecar."
MOST_PATTERNS = 100

# Spaces and commas join patterns, and `*` and `>` are their wildcards, here and in NATS.
_TOKEN = r"[A-Za-z0-9_:/@#+=~$-]+"
# All that format 1 allows.
PLAIN_TYPE_GRAMMAR = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")
TYPE_GRAMMAR = re.compile(rf"{_TOKEN}(?:\.{_TOKEN})*")
PATTERN_GRAMMAR = re.compile(rf"(?:(?:{_TOKEN}|\*)\.)*(?:{_TOKEN}|\*|>)")


def check_type(event_type: str) -> str:
    return _check(event_type, TYPE_GRAMMAR, "an event type: dot-separated tokens of letters, digits and _-:/@#+=~$")


def check_plain_type(event_type: str) -> str:
    return _check(event_type, PLAIN_TYPE_GRAMMAR, "an event type: dot-separated tokens of letters, digits, '_' and '-'")


def check_own_type(event_type: str) -> str:
    """A type that agents may publish."""
    if check_type(event_type).startswith(SYSTEM_PREFIX):
        raise ValueError(f"types under '{SYSTEM_PREFIX}' are the system's own")
    return event_type


def check_pattern(pattern: str) -> str:
    return _check(
        pattern, PATTERN_GRAMMAR, "a pattern: an event type in which '*' is one token and a final '>' the rest"
    )


def _check(text: str, grammar: re.Pattern[str], expected: str) -> str:
    if len(text) > NAME_BYTES:
        raise ValueError(f"must be at most {NAME_BYTES} bytes long, not {len(text)}")
    if not grammar.fullmatch(text):
        raise ValueError(f"{shown(text)} is not {expected}")
    return text


class Patterns:
    """A list of patterns, which matches a type when any of them does."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.tokens = [pattern.split(".") for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self.tokens)

    def match(self, event_type: str) -> bool:
        tokens = event_type.split(".")
        is_system = event_type.startswith(SYSTEM_PREFIX)
        return any(_fits(pattern, tokens) for pattern in self.tokens if not is_system or pattern[0] == tokens[0])

    def include(self, pattern: str) -> bool:
        """Does one of these match every type that this pattern, or type, does?"""
        tokens = pattern.split(".")
        # To `_fits`, the other's `*` is a token that only a wildcard takes. Its `>` needs one that takes any rest.
        candidates = [it for it in self.tokens if tokens[-1] != ">" or it[-1] == ">"]
        is_system = pattern.startswith(SYSTEM_PREFIX)
        return any(_fits(it, tokens) for it in candidates if not is_system or it[0] == tokens[0])

    def covering(self) -> str:
        """One pattern that matches at least what these do, because NATS 2.9 takes one filter only."""
        columns = [set(column) for column in zip(*self.tokens, strict=False)]
        shared = [next(iter(column)) if len(column) == 1 else "*" for column in columns]
        if not columns or ">" in columns[-1] or any(len(pattern) > len(columns) for pattern in self.tokens):
            shared[-1:] = [">"]
        return ".".join(shared)


def _fits(pattern: list[str], tokens: list[str]) -> bool:
    if len(tokens) < len(pattern) or (len(tokens) > len(pattern) and pattern[-1] != ">"):
        return False
    return all(wanted in (token, "*", ">") for wanted, token in zip(pattern, tokens, strict=False))
