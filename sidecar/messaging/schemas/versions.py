"""Semantic versions and their order."""

import re
from dataclasses import dataclass, field

from sidecar.core.formats.names import shown

_CHARACTERS = 64
_NUMBER = r"0|[1-9][0-9]*"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_LABEL}(?:\.{_LABEL})*))?")


@dataclass(frozen=True, order=True, slots=True)
class Version:
    major: int
    minor: int
    patch: int
    is_release: bool
    labels: tuple[tuple[bool, int | str], ...]  # flagged, so that numbers sort before words
    text: str = field(compare=False)


def parse_version(text: str) -> Version:
    if len(text) > _CHARACTERS:
        raise ValueError(f"must be at most {_CHARACTERS} characters long, not {len(text)}")
    if not (match := _VERSION.fullmatch(text)):
        # Build metadata has no place in the order, so two such versions could not be told apart.
        raise ValueError(f"{shown(text)} is not a semantic version such as 1.2.0 or 2.0.0-rc.1, without '+build'")
    major, minor, patch, prerelease = match.groups()
    words = prerelease.split(".") if prerelease else []
    labels = tuple((False, int(word)) if word.isdigit() else (True, word) for word in words)
    return Version(int(major), int(minor), int(patch), not labels, labels, text)
