"""A run's output as the chat clients of AG-UI and of Vercel's AI SDK read it.

Neither has a cursor, and neither can take back one task's text. So each stream starts at the beginning, and after a
reset the client is cleared and told again what stands. That is read anew, so a reader holds none of it.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import aclosing, suppress
from typing import Protocol

import msgspec
import orjson
from msgspec import Raw, Struct

from sidecar.api.http.sse import EventStream
from sidecar.core.errors import BackendUnavailable, Draining, InvalidRequest, TooManyRequests
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.names import digest
from sidecar.work.output.models import START, Format, Item, Position
from sidecar.work.output.service import OutputService

Event = dict[str, object] | bytes

# How long a reader looks for resets before it shows anything. One that it has not reached by then clears the client.
_LOOK_AHEAD_SECONDS = 2.0
# Of the conversations that AG-UI's clients have sent along, in all open streams together.
_HELD_BYTES = 64 * 1024 * 1024


class Encoder(Protocol):
    headers: dict[str, str]
    held_bytes: int

    def start(self) -> Iterable[Event]: ...
    def open_text(self, text_id: str) -> Event: ...
    def text(self, text_id: str, text: str) -> Event: ...
    def close_text(self, text_id: str) -> Event: ...
    def other(self, item: Item) -> Event: ...
    def clear(self) -> Iterable[Event]: ...
    def end(self, state: str | None) -> Iterable[Event]: ...
    def error(self, code: str, message: str) -> Event: ...


class _RunInput(Struct, rename="camel"):
    """What AG-UI's client posts, as far as it goes back in the reply."""

    thread_id: str | None = None
    run_id: str | None = None
    messages: list[Raw] = []


class _Message(Struct):
    id: str


class AgUi:
    def __init__(self, run_id: str, own_prefix: str, body: bytes) -> None:
        try:
            posted = msgspec.json.decode(read_document(body), type=_RunInput)
            others = [it for it in posted.messages if not _id_of(it).startswith(own_prefix)]
        except msgspec.DecodeError as error:
            raise InvalidRequest(f"The body is not the input of an AG-UI run: {error}.") from None
        self.headers: dict[str, str] = {}
        self.held_bytes = len(body)
        self._ids = {"threadId": posted.thread_id or run_id, "runId": posted.run_id or run_id}
        # A snapshot replaces all of the client's messages, so it must have those that are not this run's.
        self._others = orjson.Fragment(msgspec.json.encode(others))
        self._is_resumed = len(others) < len(posted.messages)

    def start(self) -> Iterator[Event]:
        yield {"type": "RUN_STARTED", **self._ids}
        if self._is_resumed:
            yield from self.clear()

    def open_text(self, text_id: str) -> Event:
        return {"type": "TEXT_MESSAGE_START", "messageId": text_id, "role": "assistant"}

    def text(self, text_id: str, text: str) -> Event:
        return {"type": "TEXT_MESSAGE_CONTENT", "messageId": text_id, "delta": text}

    def close_text(self, text_id: str) -> Event:
        return {"type": "TEXT_MESSAGE_END", "messageId": text_id}

    def other(self, item: Item) -> Event:
        return {"type": "CUSTOM", "name": item.kind, "value": orjson.Fragment(item.json())}

    def clear(self) -> Iterator[Event]:
        yield {"type": "MESSAGES_SNAPSHOT", "messages": self._others}
        yield {"type": "CUSTOM", "name": "reset", "value": {}}

    def end(self, state: str | None) -> Iterator[Event]:
        if state == "failed":
            yield self.error("failed", "The run has failed.")
        else:
            yield {"type": "RUN_FINISHED", **self._ids} | ({} if state == "done" else {"outcome": {"type": state}})

    def error(self, code: str, message: str) -> Event:
        return {"type": "RUN_ERROR", "code": code, "message": message}


def _id_of(message: Raw) -> str:
    return msgspec.json.decode(message, type=_Message).id


class Vercel:
    """The whole run is one step of one message."""

    def __init__(self, message_id: str) -> None:
        self.headers = {"x-vercel-ai-ui-message-stream": "v1"}
        self.held_bytes = 0
        self._message_id = message_id

    def start(self) -> Iterable[Event]:
        return {"type": "start", "messageId": self._message_id}, {"type": "start-step"}

    def open_text(self, text_id: str) -> Event:
        return {"type": "text-start", "id": text_id}

    def text(self, text_id: str, text: str) -> Event:
        return {"type": "text-delta", "id": text_id, "delta": text}

    def close_text(self, text_id: str) -> Event:
        return {"type": "text-end", "id": text_id}

    def other(self, item: Item) -> Event:
        if item.data is not None:
            return {"type": "data-output", "data": orjson.Fragment(item.data)}
        return {"type": f"data-{item.kind}", "data": orjson.Fragment(item.json()), "transient": True}

    def clear(self) -> Iterable[Event]:
        return [{"type": "reset-step"}]

    def end(self, state: str | None) -> Iterator[Event]:
        yield {"type": "finish-step"}
        if state == "failed":
            yield self.error("failed", "The run has failed.")
        else:
            yield {"type": "finish"} if state == "done" else {"type": "abort", "reason": "The run was cancelled."}
        yield b"[DONE]"

    def error(self, code: str, message: str) -> Event:
        return {"type": "error", "errorText": message}


class Chat:
    """One reader's stream."""

    _held_bytes = 0

    def __init__(self, service: OutputService, run_id: str, created: int, format: Format, body: bytes) -> None:
        self._service = service
        self._run_id = run_id
        self._created = created
        # Ids are the same in each stream of the run, which is how a client that resumes knows its own messages.
        self._prefix = prefix = f"output-{digest(run_id, str(created))[:16]}"
        self._encoder: Encoder = AgUi(run_id, prefix, body) if format is Format.AG_UI else Vercel(prefix)
        self._looked_at = START
        self._has_gap = False
        self._dropped: set[str | None] = set()  # dispatches
        self._shown: set[str | None] = set()
        self._open_texts: dict[str | None, str] = {}  # by dispatch
        self._texts = 0

    async def serve(self, stream: EventStream) -> None:
        encoder = self._encoder
        if encoder.held_bytes and Chat._held_bytes + encoder.held_bytes > _HELD_BYTES:
            raise TooManyRequests("Too many long conversations are open at this server; try again.")
        stream.response.headers.update(encoder.headers)
        stream.encode_error = lambda error: orjson.dumps(encoder.error(error.code, error.detail))
        Chat._held_bytes += encoder.held_bytes
        try:
            async with stream:
                await _send(stream, encoder.start())
                while not await self._show(stream):
                    await _send(stream, [*self._close_texts(), *encoder.clear()])
        finally:
            Chat._held_bytes -= encoder.held_bytes

    async def _show(self, stream: EventStream) -> bool:
        """From the beginning, without what is known to be dropped. False at a reset of something that it has shown."""
        self._shown, self._texts = set(), 0
        await self._look_ahead()
        if self._has_gap:
            await _send(stream, [self._encoder.other(Item("", "gap", self._run_id))])
        async with aclosing(self._service.follow(self._run_id, START, self._created)) as items:
            async for item in items:
                if item.kind == "reset" and item.dispatch in self._shown:
                    self._dropped.add(item.dispatch)
                    return False
                await _send(stream, self._events(item))
                if item.is_last:
                    return True
        raise Draining

    async def _look_ahead(self) -> None:
        deadline = time.monotonic() + _LOOK_AHEAD_SECONDS
        with suppress(BackendUnavailable):
            async with self._service.open(self._run_id, self._looked_at, self._created) as feed:
                while time.monotonic() < deadline and (items := await feed.items(BATCH_ITEMS)):
                    self._dropped.update(it.dispatch for it in items if it.kind == "reset")
                    self._looked_at = Position.parse(feed.cursor)
                self._has_gap |= feed.gap is not None

    def _events(self, item: Item) -> Iterator[Event]:
        encoder, dispatch = self._encoder, item.dispatch
        if item.is_last:
            yield from self._close_texts()
            yield from encoder.end(item.state)
        elif item.kind in ("text", "data") and dispatch not in self._dropped:
            self._shown.add(dispatch)
            yield from self._text(dispatch, item.text) if item.text else self._other(item)
        elif item.kind == "task":
            yield from self._other(item)

    def _text(self, dispatch: str | None, text: str) -> Iterator[Event]:
        if dispatch not in self._open_texts:
            self._texts += 1
            self._open_texts[dispatch] = f"{self._prefix}-{self._texts}"
            yield self._encoder.open_text(self._open_texts[dispatch])
        yield self._encoder.text(self._open_texts[dispatch], text)

    def _other(self, item: Item) -> Iterator[Event]:
        """It ends its dispatch's text, so that what is said next stands after it."""
        if text_id := self._open_texts.pop(item.dispatch, None):
            yield self._encoder.close_text(text_id)
        yield self._encoder.other(item)

    def _close_texts(self) -> list[Event]:
        text_ids, self._open_texts = self._open_texts.values(), {}
        return list(map(self._encoder.close_text, text_ids))


async def _send(stream: EventStream, events: Iterable[Event]) -> None:
    for event in events:
        await stream.send(event if isinstance(event, bytes) else orjson.dumps(event))
