"""Field types for request models. Each checks its value as it is decoded."""

import enum
from typing import Self

from sidecar.formats.durations import parse_duration, plain_seconds
from sidecar.formats.names import check_name, shown
from sidecar.formats.patterns import check_pattern


class Field:
    @classmethod
    def parse(cls, value: object) -> Self:
        raise NotImplementedError

    def to_json(self) -> object:
        return plain_seconds(self) if isinstance(self, float) else str(self)


class Duration(float, Field):
    """Seconds."""

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_duration(value))


class Timeout(Duration):
    """Seconds, and more than none."""

    @classmethod
    def parse(cls, value: object) -> Self:
        seconds = super().parse(value)
        if seconds < 0.001:
            raise ValueError("must be at least 1ms")
        return seconds


class Name(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_name(text(value)))


class Pattern(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_pattern(text(value).strip()))


class Choice(enum.StrEnum):
    """An enum that forgives letter case and stray spaces."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((choice for choice in cls if choice == str(value).strip().lower()), None)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {shown(value)}")
    return value
