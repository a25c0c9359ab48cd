"""A file in which consumers note each event that reaches their handler, and when."""

import os
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import BenchmarkError
from benchmarks.workload import now

_RECORD = struct.Struct("qq")


class Arrival(NamedTuple):
    number: int
    time: int


class Ledger:
    """Each note is one append, so that the processes of a pool can share the file."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    def note(self, numbers: Sequence[int]) -> None:
        time = now()
        os.write(self._file, b"".join([_RECORD.pack(number, time) for number in numbers]))

    def count(self) -> int:
        return os.fstat(self._file).st_size // _RECORD.size

    def read(self, start: int) -> list[Arrival]:
        records = os.pread(self._file, (self.count() - start) * _RECORD.size, start * _RECORD.size)
        return [Arrival(*fields) for fields in _RECORD.iter_unpack(records)]

    def close(self) -> None:
        os.close(self._file)


def check_exactly_once(sent: range, arrivals: Sequence[Arrival]) -> None:
    seen = Counter(arrival.number for arrival in arrivals)
    faults = {
        "never arrived": [number for number in sent if number not in seen],
        "arrived more than once": [number for number, times in seen.items() if times > 1],
        "arrived but were not sent": [number for number in seen if number not in sent],
    }
    if found := [f"{len(numbers)} {fault} (first: {numbers[0]})" for fault, numbers in faults.items() if numbers]:
        raise BenchmarkError(f"Of {len(sent)} events, {'; '.join(found)}.")
