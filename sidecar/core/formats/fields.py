"""Field types for request models. Each checks its value as it is decoded."""

import enum
import re
from contextlib import suppress
from typing import ClassVar, Self

from sidecar.core.formats.durations import parse_duration, plain_seconds
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.formats.names import check_name, shown
from sidecar.core.formats.patterns import check_own_type, check_pattern, check_plain_type

# Sums of amounts stay exact in a double.
LARGEST_AMOUNT = 1e12


class Field:
    is_json: ClassVar[bool] = False  # in a variable of the environment, and not text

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


class Wait(Duration):
    """How long a call may be held open."""

    @classmethod
    def parse(cls, value: object) -> Self:
        seconds = super().parse(value)
        if seconds > WAIT_SECONDS:
            raise ValueError(f"must be at most {WAIT_SECONDS} seconds")
        return seconds


class Amount(float, Field):
    smallest: ClassVar[float] = 0

    @classmethod
    def parse(cls, value: object) -> Self:
        # Text is for the environment.
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            with suppress(ValueError, OverflowError):
                if cls.smallest <= float(value) <= LARGEST_AMOUNT:
                    return cls(value)
        raise ValueError(f"must be a number from {cls.smallest:g} to {LARGEST_AMOUNT:g}, not {shown(value)}")


class PositiveAmount(Amount):
    smallest = 1e-6


class Priority(int, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        # Text is for a CloudEvents header.
        if isinstance(value, int | str) and re.fullmatch("[0-9]", str(value).strip()):
            return cls(value)
        raise ValueError(f"must be a whole number from 0 (last) to 9 (first), not {shown(value)}")

    def to_json(self) -> object:
        return int(self)


class Name(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_name(text(value)))


class Token(str, Field):
    """A secret for the header `Authorization: Bearer`."""

    schema: ClassVar[dict[str, object]] = {"type": "string", "pattern": "^[!-~]{1,4096}$", "writeOnly": True}

    @classmethod
    def parse(cls, value: object) -> Self:
        if not (isinstance(value, str) and re.fullmatch("[!-~]{1,4096}", value.strip())):
            # Unlike other complaints, this one does not quote the value.
            raise ValueError("must be 1 to 4096 ASCII characters with no space, and without the word Bearer")
        return cls(value.strip())


class OwnType(str, Field):
    """The type of a task or a job. A script makes its event, at whichever format, so it is a plain one."""

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_own_type(check_plain_type(text(value))))


class Pattern(str, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_pattern(text(value).strip()))


class Choice(enum.StrEnum):
    """An enum that forgives letter case and stray spaces."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((choice for choice in cls if choice == str(value).strip().lower()), None)

    @classmethod
    def expectation(cls) -> str:
        return f"must be one of {', '.join(cls)}"

    @classmethod
    def parse(cls, value: str) -> Self:
        if choice := cls._missing_(value):
            return choice
        raise ValueError(cls.expectation())


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {shown(value)}")
    return value
