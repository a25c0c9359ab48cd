"""A call's text as its delivery's output. Once the call is sent, no fault of that may fail it."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from sidecar.core.errors import OUTAGES, TooLarge
from sidecar.core.log.blobs import Blobs
from sidecar.providers.proxy.recording import PATIENCE_SECONDS, read_recording
from sidecar.providers.proxy.texts import TextReader
from sidecar.work.output.models import TEXT, Said
from sidecar.work.output.service import OutputService
from sidecar.work.output.speaking import Speaker
from sidecar.work.runs.models import RunConflict

log = logging.getLogger(__name__)

_PART_CHARACTERS = 16 * 1024


class CallOutput:
    def __init__(self, service: OutputService, delivery_id: str) -> None:
        self._service = service
        self._delivery_id = delivery_id
        self._speaker: Speaker | None = None
        self._reader: TextReader | None = None

    async def begin(self, call: str) -> None:
        """`call` is the id of the call that first got the reply. It is a key, so a replay is silent unless reset."""
        self.close()
        try:
            speaker = await self._service.speaker(self._delivery_id)
            if await speaker.say([Said(None, f"call {call}")]):
                self._speaker = speaker
                speaker.calls += 1
        except (*OUTAGES, RunConflict, TooLarge) as error:
            log.warning(
                "a call's text is not output", extra={"delivery": self._delivery_id[:8], "reason": error.detail}
            )

    def expect(self, headers: Mapping[str, str]) -> None:
        self._reader = TextReader(headers) if self._speaker else None

    def feed(self, data: bytes, is_last: bool) -> None:
        if self._speaker and self._reader and (text := self._reader.feed(data, is_last)):
            starts = range(0, len(text), _PART_CHARACTERS)
            self._speaker.hold([TEXT + text[start : start + _PART_CHARACTERS] for start in starts])

    async def flush(self) -> None:
        """Before the caller has the reply's end, since it may go on at another sidecar."""
        if self._speaker:
            with suppress(TimeoutError, *OUTAGES):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._speaker.flush()

    async def replay(self, call: str, blobs: Blobs, refs: list[str]) -> None:
        await self.begin(call)
        if self._speaker:
            headers, start, rest = await read_recording(blobs, refs)
            self.expect(headers)
            self.feed(start, False)
            async for part in rest:
                await self.flush()
                self.feed(part, False)
            self.feed(b"", True)
            await self.flush()

    def close(self) -> None:
        if self._speaker:
            self._speaker.calls -= 1
        self._speaker = None
