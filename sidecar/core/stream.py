"""One JetStream stream, read by sequence. There are no consumers, so a reader's position is its own."""

import base64
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec import Struct
from nats.aio.msg import Msg

from sidecar.core.nats_link import NatsLink
from sidecar.errors import BackendUnavailable, StorageFull
from sidecar.formats.times import parse_time

# JetStream's error codes.
_NO_MESSAGE = 10037
_NO_STREAM = 10059
_NAME_IN_USE = 10058
_WRONG_LAST_SEQUENCE = 10071
_ALREADY_DELETED = (10043, 10057)
_OUT_OF_ROOM = (10002, 10023, 10028, 10047, 10077)

_GETS_AT_ONCE = 64  # of up to 1 MiB each, and NATS drops a client that is 64 MiB behind

# NATS 2.9 takes a message that misses a stream's limit by less than its own overhead, and then drops the oldest to
# make room, even with "discard new". So no stream is filled to its limit.
BRIM = 0.98
OVERHEAD_BYTES = 256  # about what a subject, headers and NATS's own record add to a body


class StreamMissing(BackendUnavailable):
    pass


class Overtaken(Exception):
    """Another writer came first, so an append that expected a last sequence was not made."""


class Message(NamedTuple):
    sequence: int
    headers: dict[str, str]
    body: bytes
    time: float | None = None  # known only for what the leader returned

    def stored_at(self) -> float | None:
        with suppress(KeyError, ValueError):
            return self.time or parse_time(self.headers["Nats-Time-Stamp"].replace(" +0000 UTC", "Z"))
        return None


class StreamState(Struct):
    messages: int
    bytes: int
    first_seq: int
    last_seq: int
    first_ts: str


class StreamInfo(Struct):
    config: dict[str, Any]
    state: StreamState

    def room(self, share: float) -> float:
        """Bytes left of this share of the stream's limit."""
        limit: int = self.config["max_bytes"]
        return limit * share - self.state.bytes if limit > 0 else float("inf")


class _ApiError(Struct):
    err_code: int = 0
    description: str = ""


class Appended(Struct):
    seq: int = 0
    duplicate: bool = False
    error: _ApiError | None = None


_decode_appended = msgspec.json.Decoder(Appended).decode


class Stream:
    def __init__(self, link: NatsLink, name: str) -> None:
        self.name = name
        self.on_missing: Callable[[], None] = lambda: None
        self._link = link
        self._direct_get = f"$JS.API.DIRECT.GET.{name}"

    async def info(self) -> StreamInfo | None:
        reply = await self._ask("INFO", None, _NO_STREAM)
        return msgspec.convert(reply, StreamInfo) if reply else None

    async def require_info(self) -> StreamInfo:
        if info := await self.info():
            return info
        raise self._failure(_ApiError(_NO_STREAM))

    async def create(self, config: dict[str, Any]) -> None:
        """Leaves a stream that exists as it is."""
        await self._ask("CREATE", {"name": self.name, **config}, _NAME_IN_USE)

    async def update(self, config: dict[str, Any]) -> None:
        await self._ask("UPDATE", config)

    async def purge_below(self, sequence: int) -> None:
        # To NATS, a purge below 0 or 1 is a purge of everything.
        if sequence > 1:
            await self._ask("PURGE", {"seq": sequence})

    async def delete(self, sequence: int) -> None:
        await self._ask("MSG.DELETE", {"seq": sequence, "no_erase": True}, *_ALREADY_DELETED)

    async def append(
        self, subject: str, body: bytes, headers: dict[str, str] | None = None, share: float = BRIM
    ) -> Appended:
        """Append, unless that would fill more than this share of the stream."""
        if (await self.require_info()).room(share) < len(body) + OVERHEAD_BYTES:
            raise StorageFull(f"The stream {self.name} is full.")
        return (await self.append_all([(subject, body, headers)]))[0]

    async def append_all(self, messages: list[tuple[str | None, bytes, dict[str, str] | None]]) -> list[Appended]:
        """Append (subject, body, headers) in order. The caller keeps the stream below `BRIM`."""
        receipts = []
        for reply in await self._link.request_all(messages):
            if not reply.data:
                self.on_missing()
                raise StreamMissing(f"No NATS server answers for the stream {self.name}. Repeat the call.")
            receipt = _decode_appended(reply.data)
            if receipt.error:
                raise self._failure(receipt.error)
            receipts.append(receipt)
        return receipts

    async def get_all(self, sequences: Iterable[int]) -> list[Message | None]:
        wanted = list(sequences)
        found: list[Message | None] = []
        for start in range(0, len(wanted), _GETS_AT_ONCE):
            window = wanted[start : start + _GETS_AT_ONCE]
            replies = await self._link.request_all([(self._direct_get, b'{"seq":%d}' % it, None) for it in window])
            # A direct get may reach a replica that lags, so only the leader can say that a message is not there.
            for sequence, reply in zip(window, replies, strict=True):
                found.append(_direct(reply) or await self.ask_leader(seq=sequence))
        return found

    async def find(self, start: int, subject: str) -> Message | None:
        """The first message at or after `start` whose subject matches."""
        reply = await self._link.request(self._direct_get, orjson.dumps({"seq": start, "next_by_subj": subject}))
        return _direct(reply) or await self.ask_leader(seq=start, next_by_subj=subject)

    async def ask_leader(self, **query: int | str) -> Message | None:
        reply = await self._ask("MSG.GET", query, _NO_MESSAGE)
        if reply is None:
            return None
        message = reply["message"]
        lines = base64.b64decode(message.get("hdrs", "")).decode(errors="replace").split("\r\n")[1:]
        headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines if line)}
        return Message(message["seq"], headers, base64.b64decode(message.get("data", "")), parse_time(message["time"]))

    async def last_before(self, moment: float, state: StreamState) -> int:
        """The highest sequence stored before `moment` on NATS's clock, by bisection."""
        low, high = max(state.first_seq - 1, 0), state.last_seq
        if state.messages and parse_time(state.first_ts) >= moment:
            return low
        while low < high:
            middle = (low + high + 1) // 2
            message = await self.ask_leader(seq=middle)
            if message is None or (message.time or 0) < moment:
                low = middle
            else:
                high = middle - 1
        return low

    async def _ask(self, verb: str, request: object, *harmless: int) -> dict[str, Any] | None:
        """Call the stream's API. None stands for one of the `harmless` errors."""
        payload = b"" if request is None else orjson.dumps(request)
        reply = await self._link.request(f"$JS.API.STREAM.{verb}.{self.name}", payload)
        if not reply.data:
            raise BackendUnavailable("NATS answers but JetStream does not; start nats-server with --jetstream.")
        answer: dict[str, Any] = orjson.loads(reply.data)
        if "error" not in answer:
            return answer
        error = msgspec.convert(answer["error"], _ApiError)
        if error.err_code in harmless:
            return None
        raise self._failure(error)

    def _failure(self, error: _ApiError) -> Exception:
        if error.err_code == _WRONG_LAST_SEQUENCE:
            return Overtaken()
        if error.err_code == _NO_STREAM:
            self.on_missing()
            return StreamMissing(f"NATS does not have the stream {self.name}; /readyz says what to do.")
        if error.err_code in _OUT_OF_ROOM:
            return StorageFull(
                f"JetStream has no room for the stream {self.name}: {error.description}. Its streams' limits "
                "(SIDECAR_LOG_MAX_BYTES, SIDECAR_AUDIT_MAX_BYTES) must hold the data and fit NATS's max_file_store."
            )
        return BackendUnavailable(f"JetStream refused a request for the stream {self.name}: {error.description}.")


def _direct(reply: Msg) -> Message | None:
    headers = reply.headers
    if not headers or "Nats-Sequence" not in headers:
        return None
    return Message(int(headers["Nats-Sequence"]), headers, reply.data)
