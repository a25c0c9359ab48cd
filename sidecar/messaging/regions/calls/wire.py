"""The messages of a call, as MessagePack. Their subjects follow a prefix that says who asks.

begin           a `Request`, which one sidecar takes
poll.INSTANCE   a call's id, for as long as that sidecar replies that it is pending
abandon         a call's id, to every sidecar: its caller has not got the result, and never will

Every reply comes within NATS's usual deadline, so each side soon notices that the other has gone.
"""

from typing import Any

import msgspec
import orjson
from msgspec import Raw, Struct

from sidecar.core.errors import SidecarError, TooLarge, drop_frames

# How long a result that nobody has confirmed can still be undone. After that, what it grants is left to expire.
UNDO_SECONDS = 15 * 60

encode = msgspec.msgpack.Encoder().encode


class Request(Struct):
    id: str
    to: str  # the region that is to decide
    agent: str
    procedure: str
    arguments: Raw


class Problem(Struct):
    code: str
    detail: str
    retry_after: float | None
    fields: dict[str, Any]
    documents: dict[str, bytes]  # the fields that hold a user's JSON, which passes byte for byte

    @classmethod
    def of(cls, error: SidecarError) -> "Problem":
        drop_frames(error)
        documents = {name: orjson.dumps(it) for name, it in error.fields.items() if isinstance(it, orjson.Fragment)}
        fields = {name: it for name, it in error.fields.items() if name not in documents}
        return cls(error.code, error.detail, error.retry_after, fields, documents)

    def error(self) -> SidecarError:
        error = SidecarError.by_code.get(self.code, SidecarError)(self.detail)
        error.fields = self.fields | {name: orjson.Fragment(it) for name, it in self.documents.items()}
        error.retry_after = self.retry_after
        return error


class Reply(Struct, omit_defaults=True):
    pending_at: str | None = None  # the instance to poll
    problem: Problem | None = None
    result: Raw = Raw(b"\xc0")
    can_undo: bool = False


def fitting(message: bytes, max_payload: int) -> bytes:
    if len(message) > max_payload:
        raise TooLarge(f"A call to another region and its answer must each fit NATS's max_payload of {max_payload}.")
    return message
