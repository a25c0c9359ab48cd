"""What workers say, what readers get, and where a reader is."""

import re
from typing import NamedTuple

import orjson
from msgspec import Raw

from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.documents import NULL, as_batch, check_size, is_array
from sidecar.core.formats.fields import Choice, Name
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.names import shown

NAME = "output"

# A part is what one item says: one of these, and then the text or the JSON.
TEXT, DATA = "t", "d"

_CURSOR = re.compile(r"([0-9]{1,16})(?:\.([0-9]{1,6}))?(?:e([0-9]{1,16}))?")


class Format(Choice):
    AG_UI = "ag-ui"
    VERCEL = "vercel"


class Saying(Model):
    text: str | None = None
    """Added to what was said before. Readers may get it cut or joined differently."""
    data: Raw = NULL
    key: Name | None = None
    """The item is said once for this work, which may have 20,000 keys."""


class Said(NamedTuple):
    part: str | None
    key: str | None = None


def read_said(body: Raw) -> list[Said]:
    check_size(len(body), "The body")
    if not is_array(body):
        return [_said(body)]
    found = []
    for index, document in enumerate(as_batch(body)):
        try:
            found.append(_said(document))
        except SidecarError as error:
            raise error.about_item("output", index) from None
    return found


def _said(document: Raw) -> Said:
    it = decode(Saying, document)
    if (it.text is None) == (it.data == NULL):
        raise InvalidRequest("Output has either 'text' or 'data'.")
    part = DATA + bytes(it.data).decode() if it.text is None else it.text and TEXT + it.text
    return Said(part or None, it.key and f"key {it.key}")


class Position(NamedTuple):
    """A place in a run's output. A cursor is one as text."""

    sequence: int = 0  # of a message in the stream; 0 is before all
    taken: int = 0  # how many of that message's items have been read; 0 for all
    ended_at: int = 0  # the run's, from its `end` until it is retried

    def __str__(self) -> str:
        return f"{self.sequence}{f'.{self.taken}' if self.taken else ''}{f'e{self.ended_at}' if self.ended_at else ''}"

    @classmethod
    def parse(cls, text: str) -> "Position":
        if not (parts := _CURSOR.fullmatch(text)):
            raise ValueError(f"{shown(text)} is not a cursor from an earlier reply")
        return cls(*(int(it or 0) for it in parts.groups()))


START = Position()


class Item(NamedTuple):
    cursor: str
    kind: str  # text, data, task, reset or end
    run: str
    task: str | None = None
    attempt: int | None = None
    dispatch: str | None = None  # a `reset` takes back the text and data that have its own
    text: str | None = None
    data: str | None = None  # as JSON
    state: str | None = None
    is_last: bool = False  # an `end` of a run that has not been retried since

    def json(self) -> bytes:
        view: dict[str, object] = {"kind": self.kind, "run": self.run, "task": self.task, "attempt": self.attempt}
        if self.dispatch:
            view["dispatch"] = self.dispatch
        if self.text is not None:
            view["text"] = self.text
        elif self.data is not None:
            view["data"] = orjson.Fragment(self.data)
        elif self.state:
            view["state"] = self.state
        return orjson.dumps(view)
