"""Sends a large graph to Redis in pieces, ahead of the script that submits it."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from sidecar.core.namespace import random_id
from sidecar.core.redis.scripts import BATCH_BYTES, Scripts
from sidecar.work.runs import store
from sidecar.work.runs.graph import Graph

_PIECE_FIELDS = 2000  # names and values


class Upload:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._id = random_id()
        self._counts = Counter[str]()
        self._unsent: dict[str, list[str]] = defaultdict(list)
        self._unsent_bytes = Counter[str]()

    async def add(self, part: str, name: str, value: str | None) -> None:
        if value is None:
            return
        self._counts[part] += 1
        self._unsent[part] += (name, value)
        self._unsent_bytes[part] += len(name) + len(value)
        if self._unsent_bytes[part] >= BATCH_BYTES or len(self._unsent[part]) == _PIECE_FIELDS:
            await self._send(part)

    async def finish(self, graph: Graph) -> dict[str, object]:
        """Returns the arguments for `submit_run.lua` that stand for this graph, and for all that was added."""
        for part, fields in _parts(graph).items():
            for name, value in zip(fields[::2], fields[1::2], strict=True):
                await self.add(part, name, value)
        for part in list(self._unsent):
            await self._send(part)
        rest = replace(graph, specs=[], needs=[], dependents=[], data=[])
        return {"graph": rest, "upload": {"id": self._id, "counts": dict(self._counts)}}

    async def _send(self, part: str) -> None:
        del self._unsent_bytes[part]
        await self._scripts.call(store.UPLOAD, {"upload": self._id, "part": part, "fields": self._unsent.pop(part)})


async def send_ahead(scripts: Scripts, graph: Graph) -> dict[str, object]:
    """Returns the arguments for `submit_run.lua` that stand for this graph."""
    size = sum(len(text) for fields in _parts(graph).values() for text in fields)
    if len(graph.specs) <= _PIECE_FIELDS and size <= BATCH_BYTES:
        return {"graph": graph}
    return await Upload(scripts).finish(graph)


def _parts(graph: Graph) -> dict[str, list[str]]:
    return {"specs": graph.specs, "needs": graph.needs, "dependents": graph.dependents, "data": graph.data}
