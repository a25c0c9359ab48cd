"""What everyone asked for and was told, as JSON Lines: a file for each process.

A call is one line before it is sent, and one for each answer. So a call whose process was killed is unknown.
Times are the wall clock, which Redis on this machine reads too.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import orjson

from chaos.workload import ABROAD, HOME

Outcome = Literal["acknowledged", "refused", "unknown"]


def outcome_of(status: int | None) -> Outcome:
    """No status is a broken or silent connection."""
    if status is None or status >= 500:
        return "unknown"
    return "acknowledged" if status < 400 else "refused"


@dataclass(slots=True)
class Call:
    """With its repeats, if it had any. A note of something seen is a call that is acknowledged as it begins."""

    op: str
    args: dict[str, Any]
    who: str = ""
    began: float = 0
    ended: float = 0
    outcome: Outcome = "unknown"
    statuses: list[int | None] = field(default_factory=list)
    reply: Any = None
    region: str = HOME


class Recorder:
    def __init__(self, folder: Path, who: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # Unbuffered, so that a kill loses nothing.
        self._file = (folder / f"{who}.jsonl").open("wb", buffering=0)
        self._numbers = itertools.count()

    def note(self, op: str, **args: Any) -> None:
        self._write({"op": op, "args": args})

    def begin(self, op: str, args: dict[str, Any]) -> int:
        number = next(self._numbers)
        self._write({"call": number, "op": op, "args": args})
        return number

    def answer(self, number: int, status: int | None, reply: Any) -> None:
        self._write({"call": number, "outcome": outcome_of(status), "status": status, "reply": reply})

    def close(self) -> None:
        self._file.close()

    def _write(self, line: dict[str, Any]) -> None:
        self._file.write(orjson.dumps({"at": time.time(), **line}, option=orjson.OPT_APPEND_NEWLINE))


class History:
    def __init__(self, calls: Iterable[Call]) -> None:
        self.calls = sorted(calls, key=lambda call: call.began)
        self._by_op: dict[str, list[Call]] = defaultdict(list)
        for call in self.calls:
            self._by_op[call.op].append(call)

    @classmethod
    def read(cls, folder: Path, pattern: str = "*.jsonl") -> "History":
        return cls(call for path in sorted(folder.glob(pattern)) for call in _read_calls(path))

    @classmethod
    def of_run(cls, folder: Path) -> "History":
        """Of all its regions."""
        folders = {region: region_folder(folder, region) / "history" for region in (HOME, *ABROAD)}
        paths = [(region, path) for region, it in folders.items() for path in sorted(it.glob("*.jsonl"))]
        return cls(call for region, path in paths for call in _read_calls(path, region))

    def of(self, op: str, outcome: Outcome | None = None) -> list[Call]:
        return [call for call in self._by_op[op] if outcome in (None, call.outcome)]

    def items(self, op: str) -> list[Any]:
        """The `items` of all notes of this kind."""
        return [item for call in self._by_op[op] for item in call.args["items"]]


def region_folder(folder: Path, region: str) -> Path:
    return folder if region == HOME else folder / region


def _read_calls(path: Path, region: str = HOME) -> list[Call]:
    calls, numbered = [], {}
    # What follows the last line break is a write that a kill cut short.
    for line in map(orjson.loads, path.read_bytes().split(b"\n")[:-1]):
        if "op" in line:
            calls.append(call := Call(line["op"], line["args"], path.stem, line["at"], line["at"], region=region))
            if "call" in line:
                numbered[line["call"]] = call
            else:
                call.outcome = "acknowledged"
        else:
            call = numbered[line["call"]]
            call.ended, call.outcome, call.reply = line["at"], line["outcome"], line["reply"]
            call.statuses.append(line["status"])
    return calls
