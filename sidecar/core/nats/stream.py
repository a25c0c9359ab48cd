"""One JetStream stream, read by sequence. There are no consumers, so a reader's position is its own."""

import asyncio
import base64
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec import Struct
from nats.aio.msg import Msg

from sidecar.core.errors import BackendUnavailable, StorageFull
from sidecar.core.formats.times import parse_time
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.reach import ABSENT, Reach
from sidecar.core.nats.stream_info import StreamInfo as StreamInfo
from sidecar.core.nats.stream_info import StreamState as StreamState

# JetStream's error codes.
_NO_MESSAGE = 10037
_NO_STREAM = 10059
_NO_QUORUM = (10008, 10118)
_NAME_IN_USE = 10058
_WRONG_LAST_SEQUENCE = (10071, 10164)  # the second while the other writer's message is being replicated
_DUPLICATE_UNDER_WAY = 10158
_TOO_FEW_SERVERS = (10005, 10074)
_ALREADY_DELETED = (10043, 10057)
_OUT_OF_ROOM = (10002, 10023, 10027, 10028, 10047, 10077, 10120, 10122)

_DUPLICATE_PAUSES = (0.005, 0.02, 0.1, 0.3)
_GETS_AT_ONCE = 64  # of up to 1 MiB each, and NATS drops a client that is 64 MiB behind
_ERASES_AT_ONCE = 4  # NATS overwrites them one by one on its disk, and the sidecar's publishes wait behind them

# NATS 2.9 takes a message that misses a stream's limit by less than its own overhead, and then drops the oldest to
# make room, even with "discard new". So no stream is filled to its limit.
BRIM = 0.98
OVERHEAD_BYTES = 256  # about what a subject, headers and NATS's own record add to a body

_Query = dict[str, int | str]


class StreamMissing(BackendUnavailable):
    pass


class Unsettled(BackendUnavailable):
    """A cluster is electing a leader or catching up, or this server cannot reach the others."""


class Unplaced(BackendUnavailable):
    """A cluster has too few servers, or too little room, for a stream's replicas."""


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


class _ApiError(Struct):
    err_code: int = 0
    description: str = ""


class Appended(Struct):
    seq: int = 0
    duplicate: bool = False
    error: _ApiError | None = None

    @property
    def is_undecided(self) -> bool:
        """A duplicate of a message that a cluster has not committed yet, and may never."""
        return self.error.err_code == _DUPLICATE_UNDER_WAY if self.error else self.seq == 0


_decode_appended = msgspec.json.Decoder(Appended).decode


class Stream:
    def __init__(self, link: NatsLink, name: str) -> None:
        self.name = name
        self.on_missing: list[Callable[[], None]] = []
        self.reach = Reach()
        self._link = link
        self._has_group = False
        self._direct_get = f"$JS.API.DIRECT.GET.{name}"

    @property
    def _is_clustered(self) -> bool:
        return self._link.is_clustered or self._has_group

    async def info(self, subjects: str | None = None) -> StreamInfo | None:
        """With `subjects`, the messages of each that matches are counted. A stale answer is an outage; see `Reach`."""
        expected = self.reach.known
        try:
            reply = await self._ask("INFO", {"subjects_filter": subjects} if subjects else None, _NO_STREAM)
        except BackendUnavailable:
            self.reach.interrupt()
            raise
        info = msgspec.convert(reply, StreamInfo) if reply else None
        group = info.cluster if info and info.cluster and info.cluster.name else None
        if info:
            self._has_group = group is not None
        if not self._is_clustered:
            return info
        if group and not group.is_leaders_view:
            self.reach.interrupt()
            raise self._unsettled("has no leader")
        if group and not group.has_quorum:
            self.reach.interrupt()
        if not self.reach.believes(info.state.last_seq if info else ABSENT, expected, group.leader if group else ""):
            raise self._unsettled("has yet to catch up")
        return info

    def _report_missing(self) -> None:
        for callback in self.on_missing:
            callback()

    def _unsettled(self, how: str) -> Unsettled:
        self._report_missing()
        return Unsettled(f"The stream {self.name} {how} in the JetStream cluster. Repeat the call.")

    async def require_info(self, subjects: str | None = None) -> StreamInfo:
        if info := await self.info(subjects):
            return info
        raise self._failure(_ApiError(_NO_STREAM))

    async def create(self, config: dict[str, Any]) -> None:
        """Leaves a stream that exists as it is."""
        await self._ask("CREATE", {"name": self.name, **config}, _NAME_IN_USE)

    async def update(self, config: dict[str, Any]) -> None:
        await self._ask("UPDATE", config)

    async def replicate(self, info: StreamInfo, replicas: int) -> None:
        """Raise the number of replicas. It is never lowered."""
        if replicas > info.replicas:
            # A single server would take the setting, and do nothing.
            if not self._is_clustered:
                raise self._failure(_ApiError(_TOO_FEW_SERVERS[0], "it is a single server"))
            try:
                await self.update(info.config | {"num_replicas": replicas})
            except StorageFull as error:  # what NATS 2.9 says for too few servers too
                raise self._failure(_ApiError(_TOO_FEW_SERVERS[0], "insufficient resources")) from error

    async def purge_below(self, sequence: int) -> None:
        # To NATS, a purge below 0 or 1 is a purge of everything.
        if sequence > 1:
            await self._ask("PURGE", {"seq": sequence})

    async def purge(self, subjects: str, below: int | None = None) -> None:
        if below is None or below > 1:
            await self._ask("PURGE", {"filter": subjects} | ({"seq": below} if below else {}))

    async def remove(self) -> None:
        await self._ask("DELETE", None, _NO_STREAM)
        self.reach.forget()

    async def delete(self, sequence: int) -> None:
        await self._ask("MSG.DELETE", {"seq": sequence, "no_erase": True}, *_ALREADY_DELETED)

    async def erase(self, sequences: list[int]) -> None:
        """Delete these, and have NATS overwrite them on its disks."""
        for start in range(0, len(sequences), _ERASES_AT_ONCE):
            part = sequences[start : start + _ERASES_AT_ONCE]
            await asyncio.gather(*(self._ask("MSG.DELETE", {"seq": it}, *_ALREADY_DELETED) for it in part))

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
        for message, reply in zip(messages, await self._link.request_all(messages), strict=True):
            receipt = self._receipt(reply)
            if receipt.is_undecided:
                receipt = await self._await_original(message)
            if receipt.error:
                raise self._failure(receipt.error)
            receipts.append(receipt)
            self.reach.expect(receipt.seq)
        return receipts

    def _receipt(self, reply: Msg) -> Appended:
        if not reply.data:
            self._report_missing()
            raise BackendUnavailable(f"No NATS server answers for the stream {self.name}. Repeat the call.")
        return _decode_appended(reply.data)

    async def _await_original(self, message: tuple[str | None, bytes, dict[str, str] | None]) -> Appended:
        for pause in _DUPLICATE_PAUSES:
            receipt = self._receipt((await self._link.request_all([message]))[0])
            if not receipt.is_undecided:
                return receipt
            await asyncio.sleep(pause)
        raise self._unsettled("is still replicating the same event")

    async def get_all(self, sequences: Iterable[int]) -> list[Message | None]:
        queries: list[_Query] = [{"seq": sequence} for sequence in sequences]
        found: list[Message | None] = []
        for start in range(0, len(queries), _GETS_AT_ONCE):
            found += await self._get(queries[start : start + _GETS_AT_ONCE])
        return found

    async def find(self, start: int, subject: str) -> Message | None:
        """The first message at or after `start` whose subject matches."""
        return (await self._get([{"seq": start, "next_by_subj": subject}]))[0]

    async def ask_leader(self, **query: int | str) -> Message | None:
        return (await self._get_from_leader([query]))[0]

    async def _get(self, queries: list[_Query]) -> list[Message | None]:
        # In a cluster a direct get goes to any replica, which may lag, have gone silent or even differ from the leader.
        if self._is_clustered:
            half = _GETS_AT_ONCE // 2  # since the leader answers in base64
            return await self._get_from_leader(queries[:half]) + await self._get_from_leader(queries[half:])
        replies = await self._link.request_all([(self._direct_get, orjson.dumps(it), None) for it in queries])
        return [_direct(reply) or await self.ask_leader(**query) for query, reply in zip(queries, replies, strict=True)]

    async def _get_from_leader(self, queries: list[_Query]) -> list[Message | None]:
        found = await self._try_leader(queries)
        if self._is_clustered and None in found:
            # Only a leader that has shown that it is up to date can say that a message is not there.
            await self.require_info()
            missed = [query for query, message in zip(queries, found, strict=True) if message is None]
            again = iter(await self._try_leader(missed))
            return [message or next(again) for message in found]
        return found

    async def _try_leader(self, queries: list[_Query]) -> list[Message | None]:
        subject = f"$JS.API.STREAM.MSG.GET.{self.name}"
        replies = await self._link.request_all([(subject, orjson.dumps(it), None) for it in queries]) if queries else []
        return [_stored(await self._answer(reply, _NO_MESSAGE)) for reply in replies]

    async def last_before(self, moment: float, state: StreamState) -> int:
        """The highest sequence stored before `moment` on NATS's clock, by bisection."""
        low, high = max(state.first_seq - 1, 0), state.last_seq
        if state.messages and parse_time(state.first_ts) >= moment:
            return low
        while low < high:
            middle = (low + high + 1) // 2
            message = await self.ask_leader(seq=middle, next_by_subj=">")
            if message is None or (message.time or 0) < moment:
                low = middle
            else:
                high = middle - 1
        return low

    async def _ask(self, verb: str, request: object, *harmless: int) -> dict[str, Any] | None:
        """Call the stream's API. None stands for one of the `harmless` errors."""
        payload = b"" if request is None else orjson.dumps(request)
        return await self._answer(await self._link.request(f"$JS.API.STREAM.{verb}.{self.name}", payload), *harmless)

    async def _answer(self, reply: Msg, *harmless: int) -> dict[str, Any] | None:
        if not reply.data:
            if self._is_clustered:
                raise self._unsettled("has no server that answers")
            raise BackendUnavailable("NATS answers but JetStream does not; start nats-server with --jetstream.")
        answer: dict[str, Any] = orjson.loads(reply.data)
        if "error" not in answer:
            return answer
        error = msgspec.convert(answer["error"], _ApiError)
        # Amid a backup, NATS refuses a delete with the code that it has for a message which is gone.
        if error.err_code in harmless and "snapshot in progress" not in error.description:
            return None
        if error.err_code == _NO_STREAM and self._is_clustered and await self.info():
            raise self._unsettled("is being restored")
        raise self._failure(error)

    def _failure(self, error: _ApiError) -> Exception:
        if error.err_code in _WRONG_LAST_SEQUENCE:
            return Overtaken()
        if error.err_code == _NO_STREAM:
            self._report_missing()
            return StreamMissing(f"NATS does not have the stream {self.name}; /readyz says what to do.")
        if error.err_code in _NO_QUORUM:
            return self._unsettled("has no quorum")
        if error.err_code in _TOO_FEW_SERVERS:
            return (Unplaced if self._is_clustered else BackendUnavailable)(
                f"NATS cannot place the replicas of the stream {self.name}: {error.description}. It needs a cluster "
                "with at least SIDECAR_NATS_REPLICAS JetStream servers that are up and have room for it."
            )
        if error.err_code in _OUT_OF_ROOM:
            return StorageFull(
                f"JetStream has no room for the stream {self.name}: {error.description}. Its streams' limits "
                "(SIDECAR_LOG_MAX_BYTES and the like) must hold the data, and fit NATS's max_file_store "
                "and the account's limits."
            )
        return BackendUnavailable(f"JetStream refused a request for the stream {self.name}: {error.description}.")


def _direct(reply: Msg) -> Message | None:
    headers = reply.headers
    if not headers or "Nats-Sequence" not in headers:
        return None
    return Message(int(headers["Nats-Sequence"]), headers, reply.data)


def _stored(answer: dict[str, Any] | None) -> Message | None:
    if answer is None:
        return None
    message = answer["message"]
    lines = base64.b64decode(message.get("hdrs", "")).decode(errors="replace").split("\r\n")[1:]
    headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines if line)}
    return Message(message["seq"], headers, base64.b64decode(message.get("data", "")), parse_time(message["time"]))
