"""The payloads that this sidecar saw last, so that a fresh event needs no fetch."""

from collections import OrderedDict

import msgspec

from sidecar.core.formats.documents import trimmed

_BUDGET_BYTES = 4 * 1024 * 1024
_OVERHEAD_BYTES = 320
_LARGEST_BYTES = 32 * 1024
_CARGO_BYTES = 64 * 1024

_decode_cargo = msgspec.msgpack.Decoder(list[tuple[int, str, bytes]]).decode


class Recent:
    def __init__(self) -> None:
        self._payloads: OrderedDict[int, tuple[str, bytes]] = OrderedDict()
        self._size = 0

    def add(self, sequence: int, key: str, body: bytes) -> None:
        if len(body) > _LARGEST_BYTES or sequence in self._payloads:
            return
        self._payloads[sequence] = (key, trimmed(body))
        self._size += len(body) + _OVERHEAD_BYTES
        while self._size > _BUDGET_BYTES:
            _, (_, oldest) = self._payloads.popitem(last=False)
            self._size -= len(oldest) + _OVERHEAD_BYTES

    def get(self, sequence: int, key: str) -> bytes | None:
        found = self._payloads.get(sequence)
        return found[1] if found and found[0] == key else None

    def clear(self) -> None:
        self._payloads.clear()
        self._size = 0

    def pack(self, sequences: list[int]) -> bytes:
        """As many of these as are here and fit into a wake."""
        cargo, size = [], 0
        for sequence in sequences:
            if (found := self._payloads.get(sequence)) and (size := size + len(found[1])) <= _CARGO_BYTES:
                cargo.append((sequence, *found))
        return msgspec.msgpack.encode(cargo) if cargo else b""

    def unpack(self, cargo: bytes) -> None:
        for sequence, key, body in _decode_cargo(cargo):
            self.add(sequence, key, body)
