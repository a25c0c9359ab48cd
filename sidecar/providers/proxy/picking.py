"""Picks a few scalars out of JSON of any size, which arrives in pieces and may be cut short."""

import re
from collections.abc import Iterable
from contextlib import suppress

import orjson

Scalar = str | int | float | bool
_Steps = tuple[str | int, ...]

# Up to here a document is held and parsed whole, which is much faster than scanning it.
_PARSED_BYTES = 256 * 1024
_LONGEST_TOKEN = 2048
_MOST_ITEMS = 1000
_ITEM = -1  # the step into a list, which no key can equal

_IN_STRING = rb'(?:[^"\\]++|\\.)*+'
_REST_OF_STRING = re.compile(_IN_STRING, re.DOTALL)
_TO_PUNCTUATION = re.compile(rb'(?:[^"{}\[\],:]++|"%b")*+' % _IN_STRING, re.DOTALL)
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"%b")*+' % _IN_STRING, re.DOTALL)


class Wanted:
    """Dotted paths through objects. A list at the top is read as one document after another.

    A step `*` is each of a list's first items, which is then found under its index.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = {tuple(_ITEM if step == "*" else step for step in path.split(".")) for path in paths}
        self.next_steps: dict[_Steps, set[str | int]] = {}
        for steps in self.paths:
            for length, step in enumerate(steps):
                self.next_steps.setdefault(steps[:length], set()).add(step)


class Picker:
    """One document. Null is never picked, so it does not replace an earlier value."""

    def __init__(self, wanted: Wanted, parsed_bytes: int = _PARSED_BYTES) -> None:
        self._wanted = wanted
        self._room = parsed_bytes
        self._held: list[bytes] = []
        self._scanner: _Scanner | None = None

    def feed(self, data: bytes) -> None:
        self._held.append(data)
        self._room -= len(data)
        if self._room < 0:
            self._scan()

    def found(self) -> dict[str, Scalar]:
        """So far; more may be fed afterwards."""
        if self._scanner is None:
            with suppress(orjson.JSONDecodeError):
                parsed = orjson.loads(b"".join(self._held))
                found: dict[str, Scalar] = {}
                for document in parsed if isinstance(parsed, list) else (parsed,):
                    self._pick(document, (), "", found)
                return found
        return self._scan()

    def _scan(self) -> dict[str, Scalar]:
        self._scanner = self._scanner or _Scanner(self._wanted)
        self._scanner.feed(b"".join(self._held))
        self._held.clear()
        return self._scanner.found

    def _pick(self, value: object, steps: _Steps, name: str, found: dict[str, Scalar]) -> None:
        onward = self._wanted.next_steps.get(steps, ())
        if isinstance(value, dict):
            for key in onward:
                if key in value:
                    self._pick(value[key], (*steps, key), f"{name}.{key}", found)
        elif isinstance(value, list):
            for index, item in enumerate(value[:_MOST_ITEMS] if _ITEM in onward else ()):
                self._pick(item, (*steps, _ITEM), f"{name}.{index}", found)
        elif isinstance(value, Scalar) and steps in self._wanted.paths:
            found[name[1:]] = value


class _Scanner:
    """Follows only the objects that lead to a wanted path. Through any other value it just counts brackets."""

    def __init__(self, wanted: Wanted) -> None:
        self.found: dict[str, Scalar] = {}
        self._wanted = wanted
        self._keys: list[str | int] = []  # the current key or index of each object or list that is followed
        self._skipped_depth = 0
        self._is_in_string = False
        self._backslash = b""  # one that ended the last piece
        self._token = b""  # the text since the last punctuation

    def feed(self, data: bytes) -> None:
        data, self._backslash, at = self._backslash + data, b"", 0
        while at < len(data):
            plain = _REST_OF_STRING if self._is_in_string else _TO_BRACKET if self._skipped_depth else _TO_PUNCTUATION
            match = plain.match(data, at)
            assert match
            end = match.end()
            mark = data[end : end + 1]
            if not self._skipped_depth and len(self._token) <= _LONGEST_TOKEN:
                self._token += data[at : end + (mark == b'"')]
            at = end + 1
            if mark == b'"':
                self._is_in_string = not self._is_in_string
            elif mark == b"\\":
                self._backslash = mark
            elif mark and self._skipped_depth:
                self._skipped_depth += 1 if mark in b"{[" else -1
            elif mark:
                self._punctuate(mark)
                self._token = b""

    def _punctuate(self, mark: bytes) -> None:
        keys = self._keys
        steps = tuple(_ITEM if isinstance(key, int) and key < _MOST_ITEMS else key for key in keys)
        onward = self._wanted.next_steps.get(steps, ())
        if mark == b"{" and onward:
            keys.append("")
        elif not keys:
            return
        elif mark == b"[" and _ITEM in onward:
            keys.append(0)
        elif mark in b"{[":
            self._skipped_depth = 1
        elif mark == b":":
            keys[-1] = str(self._value())
        else:
            if steps in self._wanted.paths and (value := self._value()) is not None:
                self.found[".".join(map(str, keys))] = value
            if mark != b",":
                keys.pop()
            elif isinstance(keys[-1], int):
                keys[-1] += 1

    def _value(self) -> Scalar | None:
        try:
            return orjson.loads(self._token) if len(self._token) <= _LONGEST_TOKEN else None
        except orjson.JSONDecodeError:
            return None
