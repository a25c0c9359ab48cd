"""Keeps a tool's result small enough for a model's context, and gives the rest of it in pages.

Nothing is stored. A cursor has an offset, a hash of the value that was cut and the path to it, so the next page can
come from any sidecar, and a value that has changed meanwhile is refused and not spliced.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.limits import NAME_BYTES
from sidecar.core.formats.names import digest, shown

RESULT_BYTES = 30_000

_LEAST_SHARE = 2_000  # for a value that is cut; with less for each, whatever holds them is cut as one
_DEEPEST = 4
_ELLIPSIS = "…"
_CURSOR = re.compile(r"([0-9]{1,9})\.([0-9a-f]{8})((?:/[^/]*)+)")
_members = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode

Json = dict[str, object]


class Reread(NamedTuple):
    """The call that gives the same result again, and changes nothing."""

    tool: str
    arguments: Mapping[str, object]

    def at(self, offset: int, text: str, path: str) -> Json:
        return {"tool": self.tool, "arguments": {**self.arguments, "cursor": f"{offset}.{_hash(text)}{path}"}}


def cut_to_fit(document: bytes, reread: Reread) -> bytes:
    """The JSON object, with its largest values replaced by their beginnings, which `cut` then lists."""
    if len(document) <= RESULT_BYTES:
        return document
    notes: list[Json] = []

    def fit(value: Raw, path: str, room: int) -> object:
        if len(value) <= room:
            return value
        members = _members_of(value) if path.count("/") < _DEEPEST else {}
        share = _share(members, room)
        if not path or share >= _LEAST_SHARE:
            fitted = {name: fit(it, f"{path}/{_escaped(name)}", share) for name, it in members.items()}
            return list(fitted.values()) if memoryview(value)[0] == ord("[") else fitted
        text = _text_of(value)

        def note(length: int) -> Json:
            return {"path": path, **_about(value, text), "shown": length, "next": reread.at(length, text, path)}

        start = _beginning(text, room - _size(note(len(text))) - _size(_ELLIPSIS))
        notes.append(note(len(start)))
        return start + _ELLIPSIS

    fitted = fit(Raw(document), "", RESULT_BYTES - _size({"cut": []}))
    assert isinstance(fitted, dict)
    return msgspec.json.encode({"cut": notes, **fitted})


def page_at(document: bytes, cursor: str, reread: Reread) -> bytes:
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise InvalidRequest(f"'cursor': {shown(cursor)} is not one from an earlier result. Copy it from `next`.")
    offset, path, value = int(parts[1]), parts[3], Raw(document)
    for step in path.split("/")[1:]:
        value = _members_of(value).get(step.replace("~1", "/").replace("~0", "~"), Raw(b'""'))
    text = _text_of(value)
    if _hash(text) != parts[2] or offset > len(text):
        raise InvalidRequest(
            f"'cursor': the value at {shown(path)} has changed since it was cut, or the cursor is not as it was given. "
            "Call again without it, and start over."
        )
    page: Json = {"path": path, **_about(value, text), "offset": offset, "text": ""}
    room = RESULT_BYTES - _size(page | {"next": reread.at(len(text), text, path)})
    page["text"] = part = _beginning(text[offset:], max(room, _LEAST_SHARE))
    end = offset + len(part)
    return msgspec.json.encode(page | {"next": reread.at(end, text, path) if end < len(text) else None})


def _members_of(value: Raw) -> dict[str, Raw]:
    """Empty for what is neither an object nor an array."""
    if memoryview(value)[0] not in b"[{":
        return {}
    found = _members(value)
    return found if isinstance(found, dict) else {str(index): it for index, it in enumerate(found)}


def _share(members: dict[str, Raw], room: int) -> int:
    """The most that each member may take, if the small ones stay whole and the others divide the rest."""
    if not 0 < len(members) < room or any(_size(name) > NAME_BYTES for name in members):
        return 0
    room -= _size(dict.fromkeys(members, 0))
    sizes = sorted(map(len, members.values()), reverse=True)
    while len(sizes) > 1 and sizes[-1] * len(sizes) <= room:
        room -= sizes.pop()
    return room // len(sizes)


def _is_text(value: Raw) -> bool:
    return memoryview(value)[0] == ord('"')


def _text_of(value: Raw) -> str:
    return msgspec.json.decode(value, type=str) if _is_text(value) else bytes(value).decode()


def _about(value: Raw, text: str) -> Json:
    return {"format": "text" if _is_text(value) else "json", "characters": len(text)}


def _beginning(text: str, room: int) -> str:
    """As much as takes `room` bytes in JSON, where a character may take six."""
    text = text[: max(room, 0)]
    while text and (size := _size(text)) > room:
        text = text[: len(text) * room // size]
    return text


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _hash(text: str) -> str:
    return digest(text)[:8]


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")
