"""Reads AWS's binary event streams, in which Bedrock answers, from pieces cut anywhere."""

import base64
import struct
from collections.abc import Iterator

import orjson

# A frame is its length, its headers' length and a checksum; then the headers, the payload and another checksum.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_LARGEST_FRAME = 1024 * 1024  # a larger one is passed over, so that it need not be held


class FrameSplitter:
    def __init__(self) -> None:
        self._held = bytearray()
        self._to_skip = 0

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Each event's data, and None after it."""
        held = self._held
        held += data[self._to_skip :]
        self._to_skip = max(0, self._to_skip - len(data))
        while len(held) >= _PRELUDE.size:
            length, headers_length, _ = _PRELUDE.unpack_from(held)
            length = max(length, _PRELUDE.size + _CHECKSUM_BYTES)
            if length > _LARGEST_FRAME:
                self._to_skip = max(0, length - len(held))
            elif length > len(held):
                return
            else:
                yield _unwrapped(bytes(held[_PRELUDE.size + headers_length : length - _CHECKSUM_BYTES]))
                yield None
            del held[:length]


def _unwrapped(payload: bytes) -> bytes:
    """A model's own events are in base64 under `bytes`. Converse's are the payload itself."""
    try:
        return base64.b64decode(orjson.loads(payload)["bytes"])
    except (ValueError, KeyError, TypeError):
        return payload
