"""A run's output as progress notices, for as long as a tool waits for the run."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import Raw

from sidecar.api.http.sse import EventStream
from sidecar.api.services import Services
from sidecar.core.errors import SidecarError
from sidecar.core.formats.limits import BATCH_ITEMS, WAIT_SECONDS
from sidecar.work.mcp.protocol import notification
from sidecar.work.output.models import Item
from sidecar.work.output.service import OutputService

_LONGEST_MESSAGE = 2000


class Progress:
    """Notices are for a person to watch. They stop at an outage, and the call goes on without them."""

    def __init__(self, services: Services, stream: EventStream, token: Raw) -> None:
        self._output = services[OutputService]
        self._stream = stream
        self._token = token
        self._numbers = itertools.count(1)

    @asynccontextmanager
    async def of_run(self, run_id: str, is_new: bool) -> AsyncIterator[asyncio.Task[None]]:
        """Gives the task that sends them, which ends after the run's last output."""
        following = asyncio.create_task(self._follow(run_id, is_new))
        try:
            yield following
        finally:
            following.cancel()
            await asyncio.wait([following])
        if not following.cancelled():
            following.result()

    async def _follow(self, run_id: str, is_new: bool) -> None:
        with suppress(SidecarError, ConnectionError):
            async with self._output.open(run_id) as feed:
                # An earlier call has shown what was said before this one, so only the last of that is repeated.
                latest: list[str] = []
                while not is_new and (items := await feed.items(BATCH_ITEMS)):
                    latest = _messages(items)[-1:] or latest
                await self._send(latest)
                while not feed.ended:
                    if items := await feed.items(BATCH_ITEMS):
                        await self._send(_messages(items))
                    elif not feed.ended:
                        await feed.wait(WAIT_SECONDS)

    async def _send(self, messages: list[str]) -> None:
        for message in messages:
            short = message if len(message) <= _LONGEST_MESSAGE else "…" + message[1 - _LONGEST_MESSAGE :]
            params = {"progressToken": self._token, "progress": next(self._numbers), "message": short}
            await self._stream.send(notification("notifications/progress", params))


def _messages(items: list[Item]) -> list[str]:
    """Text that one task has said in a row is one message."""
    messages: list[str] = []
    for (kind, _, task), alike in itertools.groupby(items, lambda it: (it.kind, it.run, it.task)):
        match kind:
            case "text":
                messages.append("".join(it.text or "" for it in alike))
            case "data":
                messages += (it.data or "" for it in alike)
            case "task":
                messages += (f"[{task}: {it.state}]" for it in alike)
            case "reset":
                messages.append(f"[{task}: starts over]")
    return messages
