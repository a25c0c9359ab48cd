"""A run's output as A2A's artifacts. Each dispatch has its own, so a `reset` empties one and needs no copy of any."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec import Raw

from sidecar.core.formats.limits import PAGE_ITEMS
from sidecar.core.formats.names import digest
from sidecar.work.a2a.protocol import Json
from sidecar.work.output.feed import OutputFeed
from sidecar.work.output.models import Item

# Of output in one task's view. A stream sends the rest as chunks.
SHOWN_CHARACTERS = 1024 * 1024


class Chunk(NamedTuple):
    artifact: Json
    append: bool


def _artifact_id(item: Item) -> str:
    return f"output-{digest(item.run, item.task or '', item.dispatch or '')[:16]}"


def _artifact(artifact_id: str, items: Iterable[Item]) -> Json:
    parts: list[Json] = []
    for is_text, group in groupby(items, lambda it: it.kind == "text"):
        if is_text:
            parts.append({"text": "".join(it.text or "" for it in group)})
        else:
            parts += ({"data": Raw(it.data or "null")} for it in group)
    return {"artifactId": artifact_id, "name": "output", "parts": parts or [{"text": ""}]}


class Chunker:
    def __init__(self) -> None:
        self._begun: set[str] = set()

    async def so_far(self, feed: OutputFeed) -> list[Json]:
        """The artifacts up to the feed's present end."""
        said: dict[str, list[Item]] = {}
        size = 0
        while size < SHOWN_CHARACTERS and (items := await feed.items(PAGE_ITEMS)):
            for item in items:
                if item.kind == "reset":
                    size -= sum(map(_size, said.pop(_artifact_id(item), ())))
                elif item.kind in ("text", "data"):
                    said.setdefault(_artifact_id(item), []).append(item)
                    size += _size(item)
        self._begun = set(said)
        cut: Json = {"metadata": {"truncated": True}} if size >= SHOWN_CHARACTERS else {}
        return [_artifact(*it) | cut for it in said.items()]

    def chunks(self, items: list[Item]) -> Iterator[Chunk]:
        relevant = (it for it in items if it.kind in ("text", "data", "reset"))
        for (artifact_id, is_reset), group in groupby(relevant, lambda it: (_artifact_id(it), it.kind == "reset")):
            if not is_reset:
                yield Chunk(_artifact(artifact_id, group), artifact_id in self._begun)
                self._begun.add(artifact_id)
            elif artifact_id in self._begun:
                yield Chunk(_artifact(artifact_id, ()), append=False)


def _size(item: Item) -> int:
    """With something for the item itself, since single tokens are mostly overhead while they are held."""
    return len(item.text or item.data or "") + 8
