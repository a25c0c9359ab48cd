"""Sends a large graph to Redis in pieces, ahead of the script that submits it."""

from collections.abc import Iterator

from msgspec.structs import replace

from sidecar.core.namespace import random_id
from sidecar.core.redis.scripts import BATCH_BYTES, Scripts
from sidecar.work.runs import store
from sidecar.work.runs.graph import Graph

_PIECE_FIELDS = 2000  # names and values


async def send_ahead(scripts: Scripts, graph: Graph) -> dict[str, object]:
    """Returns the arguments for `submit_run.lua` that stand for this graph."""
    parts = {"specs": graph.specs, "needs": graph.needs, "dependents": graph.dependents, "data": graph.data}
    if len(graph.specs) <= _PIECE_FIELDS and sum(len(text) for it in parts.values() for text in it) <= BATCH_BYTES:
        return {"graph": graph}
    upload, counts = random_id(), {part: len(fields) // 2 for part, fields in parts.items() if fields}
    for part, fields in parts.items():
        for piece in _pieces(fields):
            await scripts.call(store.UPLOAD, {"upload": upload, "part": part, "fields": piece})
    rest = replace(graph, specs=[], needs=[], dependents=[], data=[])
    return {"graph": rest, "upload": {"id": upload, "counts": counts}}


def _pieces(fields: list[str]) -> Iterator[list[str]]:
    start, size = 0, 0
    for end in range(2, len(fields) + 1, 2):
        size += len(fields[end - 2]) + len(fields[end - 1])
        if size >= BATCH_BYTES or end - start == _PIECE_FIELDS or end == len(fields):
            yield fields[start:end]
            start, size = end, 0
