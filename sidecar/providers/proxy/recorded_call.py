"""A call under a delivery. It is answered from a recording, or else its reply becomes one."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial

from aiohttp import ClientResponse, web
from multidict import CIMultiDict

from sidecar.api.http.guards import SDK_KEY_HEADERS
from sidecar.core.errors import SidecarError
from sidecar.core.log.blobs import BlobMissing
from sidecar.providers.provider import Provider
from sidecar.providers.proxy.call import HELD_BYTES, Call
from sidecar.providers.proxy.delivery import UnderDelivery
from sidecar.providers.proxy.endings import Ending
from sidecar.providers.proxy.facilities import Facilities
from sidecar.providers.proxy.matching import RequestDigest
from sidecar.providers.proxy.reading import is_event_stream, media_type
from sidecar.providers.proxy.recording import PATIENCE_SECONDS, Recording, read_recording
from sidecar.providers.proxy.saying import CallOutput
from sidecar.providers.proxy.target import Target
from sidecar.work.steps.calls import About, Entry

# How long a stream's last event waits for the end of the body, which nearly always comes with it.
_TRAILING_SECONDS = 0.5
_LONGEST_PATH = 256
# A shorter key is a placeholder, which a reply may well have as a word.
_SHORTEST_KEY = 20


class RecordedCall(Call):
    def __init__(
        self,
        facilities: Facilities,
        provider: Provider,
        target: Target,
        request: web.Request,
        path: str,
        delivery: UnderDelivery,
        output: CallOutput | None,
    ) -> None:
        super().__init__(facilities, provider, target, request, delivery.id)
        self._path = path
        self._delivery = delivery
        self._output = output
        self._is_post = request.method == "POST"
        self._reads_reply |= self._is_post
        self._recording: Recording | None = None
        self._may_have_recording = False  # which the caller has not had to its end

    @cached_property
    def _about(self) -> About:
        model = self._model and self._model.encode(errors="replace").decode()
        path = self._provider.redact(self._path)[:_LONGEST_PATH]
        return About(provider=self._provider.name, path=path, step=self._delivery.step, model=model)

    async def _answer(self, headers: CIMultiDict[str]) -> web.StreamResponse:
        async with self._delivery.held():
            if not self._is_post:
                await self._delivery.begin()
                return await super()._answer(headers)
            names = (self._provider.name, self._path, self._target.url.raw_query_string, self._delivery.step)
            digest = RequestDigest(names, self._request.headers.get("Content-Type", ""))
            await self._upload.spool(digest.feed)
            await self._prepare()
            if (response := await self._look_up(digest.finish())) is None:
                if self._output:
                    await self._output.begin(self._delivery.call)
                response = await self._forward(headers)
            if self._record.error is None:
                self._may_have_recording = False
            return response

    async def _look_up(self, digest: str) -> web.StreamResponse | None:
        """The replay, if there is one."""
        self._may_have_recording = True
        while True:
            # Caps let a replay pass. Budgets cannot tell one, so they are asked only where none is to be expected.
            self._payment.begin_reserving(self._delivery.is_fresh, unless_replayed=(digest, self._delivery.call))
            if not (entry := await self._delivery.begin(digest, self._about)):
                self._may_have_recording = False
                return None
            await self._payment.stop_for_replay()
            with suppress(BlobMissing):
                return await self._replay(entry)
            if release := self._payment.bill.ending(None):
                await release
            await self._delivery.forget()

    async def _replay(self, entry: Entry) -> web.StreamResponse:
        assert entry.blobs
        headers, start, rest = await read_recording(self._delivery.blobs, entry.blobs)
        if self._output:
            await self._output.replay(entry.first_call or entry.call, self._delivery.blobs, entry.blobs)
        headers["Sidecar-Replayed"] = "true"
        self._record.status, self._record.is_replayed = entry.status, True
        self._saved = entry.cost
        if len(start) == entry.size:
            return web.Response(status=entry.status, headers=headers, body=start or None)
        headers["Content-Length"] = str(entry.size)
        self._response = response = web.StreamResponse(status=entry.status, headers=headers)
        try:
            await response.prepare(self._request)
            await response.write(start)
            async for part in rest:
                await response.write(part)
        except BlobMissing as missing:
            await self._delivery.forget()
            raise SidecarError from missing
        except ConnectionError:
            self._record.error = "caller_left"
        return response

    async def _take_success(self, reply: ClientResponse) -> None:
        if not self._is_post:
            await super()._take_success(reply)
            return
        is_sse = media_type(reply.headers) == "text/event-stream"
        ending = Ending(self._target.inference is not None) if is_sse else None
        redact = partial(_without_keys, self._provider, self._request.headers)
        self._recording = Recording(self._delivery.put_blob, self._reply_headers, ending, redact)
        if self._output:
            self._output.expect(reply.headers)
        await super()._take_success(reply)
        is_small = reply.content_length is not None and reply.content_length <= HELD_BYTES
        if (is_small and not is_event_stream(reply.headers)) or reply.content.is_eof():
            await self._hold()
        if self._has_end:
            await self._finish_recording()
            if self._delivery.recording and self._delivery.fault:
                self._reply_headers["Sidecar-Not-Recorded"] = self._delivery.fault

    async def _read_and_say(self) -> bytes:
        piece = await super()._read()
        if self._output:
            self._output.feed(piece, self._exchange.is_whole)
        return piece

    async def _read(self) -> bytes:
        piece = await self._read_and_say()
        if self._recording and not self._delivery.recording:
            await self._recording.feed(piece)
        return piece

    async def _next_piece(self) -> bytes:
        if self._delivery.recording and self._recording and self._recording.has_last_event:
            self._may_have_recording = False  # the caller has had that event, and may hang up
        piece = await self._read()
        if self._has_end and not self._delivery.recording:
            self._held += piece
            await self._finish_recording()
            piece, self._held = self._held, b""
        return piece

    @property
    def _has_end(self) -> bool:
        return self._recording is not None and (self._exchange.is_whole or self._recording.has_last_event)

    async def _finish_recording(self) -> None:
        """The reply's end is in `_held`. Return once the caller may have it."""
        assert self._recording and self._exchange.reply
        try:
            with suppress(TimeoutError, SidecarError):
                async with asyncio.timeout(_TRAILING_SECONDS) as trailing:
                    while not self._exchange.is_whole and len(self._held) < 2 * HELD_BYTES:
                        piece = await self._read_and_say()
                        self._held += piece
                        deadline = trailing.when()
                        trailing.reschedule(None)  # to interrupt `feed` would lose a part of this piece
                        await self._recording.feed(piece)
                        trailing.reschedule(deadline)
        finally:
            if self._recording.is_cut_short:
                self._recording = None
            else:
                self._may_have_recording = True
                cost = self._payment.bill.charge(self._reported(self._usage())).cost
                self._delivery.record(self._about, self._exchange.reply.status, self._recording, cost)
        if self._output:
            await self._output.flush()
        if self._delivery.recording:
            await asyncio.wait([self._delivery.recording], timeout=PATIENCE_SECONDS)

    def _finish(self) -> None:
        self._record.traceparent = self._record.traceparent or self._delivery.traceparent
        if self._may_have_recording:
            self._delivery.give_back()
        if self._output:
            self._output.close()
        super()._finish()


def _without_keys(provider: Provider, headers: Mapping[str, str], data: bytes) -> bytes:
    if not provider.settings.api_key:
        for name in SDK_KEY_HEADERS:
            key = headers.get(name, "").rpartition(" ")[2]
            if len(key) >= _SHORTEST_KEY:
                data = data.replace(key.encode(errors="replace"), b"[key]")
    return provider.redact_body(data, _SHORTEST_KEY)
