"""What makes two requests equal, for a replay."""

import hashlib
from email.message import Message

import orjson


class RequestDigest:
    """Of these names and a body. A multipart body's boundary is left out, since clients choose it at random."""

    def __init__(self, names: tuple[str | None, ...], content_type: str) -> None:
        self._content = hashlib.sha256()
        self._outline = hashlib.sha256(orjson.dumps(names))
        self._delimiter = _delimiter(content_type)
        self._rest = b""  # may be the start of a delimiter

    def feed(self, data: bytes) -> None:
        if not self._delimiter:
            self._content.update(data)
            return
        *parts, last = (self._rest + data).split(self._delimiter)
        for part in parts:
            self._content.update(part)
            self._outline.update(self._content.digest())
            self._content = hashlib.sha256()
        self._content.update(last[: -len(self._delimiter)])
        self._rest = last[-len(self._delimiter) :]

    def finish(self) -> str:
        self._content.update(self._rest)
        self._outline.update(self._content.digest())
        return self._outline.hexdigest()[:32]


def _delimiter(content_type: str) -> bytes:
    if not content_type.lower().startswith("multipart/"):
        return b""
    message = Message()
    message["Content-Type"] = content_type
    boundary = message.get_boundary()
    return f"--{boundary}".encode(errors="replace") if boundary else b""
