"""What a verification finds."""

import re
from typing import Literal

from msgspec import Struct

from sidecar.core.formats.names import shown

Kind = Literal["edited", "corrupt", "inserted", "missing", "unknown_head"]


class Problem(Struct):
    kind: Kind
    block: int | None  # its position in the stream
    detail: str


class Verdict(Struct):
    ok: bool = True
    head: str | None = None
    records: int = 0
    blocks: int = 0
    first_seq: int | None = None
    last_seq: int | None = None
    problems: list[Problem] = []
    more_problems: int = 0


def check_hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError(f"{shown(text)} is not a head hash of 64 hexadecimal digits")
    return text.lower()
