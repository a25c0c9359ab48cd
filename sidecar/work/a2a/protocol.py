"""A2A 1.0 over JSON-RPC: its errors, what callers send, and values as parts. No I/O."""

import base64
import enum
import re
from typing import Annotated, NamedTuple, Self, TypeVar

import msgspec
from msgspec import Meta, Raw

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import NULL, Fields, as_object, read_document
from sidecar.core.formats.fields import Field, Name, text
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.models import Model, decode, members
from sidecar.core.formats.names import check_name, shown
from sidecar.core.formats.times import parse_time

M = TypeVar("M", bound=Model)
Json = dict[str, object]

VERSION = "1.0"
CARD_PATH = "/.well-known/agent-card.json"

_ID_BYTES = 200
_CONTENTS = ("text", "data", "url", "raw")
_UNDERSCORED = re.compile("_([a-z])")
_REQUEST_ID = re.compile(rb'"|-?[0-9]|null')
_OUR_VERSION = re.compile(r"1(\.0(\.[0-9]+)?)?")
_FROM_URL_SAFE = str.maketrans("-_", "+/")


class State(enum.StrEnum):
    SUBMITTED = "TASK_STATE_SUBMITTED"
    WORKING = "TASK_STATE_WORKING"
    INPUT_REQUIRED = "TASK_STATE_INPUT_REQUIRED"
    AUTH_REQUIRED = "TASK_STATE_AUTH_REQUIRED"
    COMPLETED = "TASK_STATE_COMPLETED"
    FAILED = "TASK_STATE_FAILED"
    CANCELED = "TASK_STATE_CANCELED"
    REJECTED = "TASK_STATE_REJECTED"
    UNSPECIFIED = "TASK_STATE_UNSPECIFIED"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        word = str(value).strip().upper().replace("-", "_")
        return next((it for it in cls if word in (it.name, it.value)), None)


UNDER_WAY = (State.SUBMITTED, State.WORKING)


class Code(enum.IntEnum):
    """Each name is the error's `reason`."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    VERSION_NOT_SUPPORTED = -32009


class RpcError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code

    def reply_to(self, request_id: Raw) -> bytes:
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": self.code.name}
        error = {"code": self.code, "message": str(self), "data": [info | {"domain": "a2a-protocol.org"}]}
        return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "error": error})


def reply_to(request_id: Raw, result: Json) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def no_push() -> RpcError:
    advice = "This agent sends no push notifications. Use SubscribeToTask or GetTask."
    return RpcError(Code.PUSH_NOTIFICATION_NOT_SUPPORTED, advice)


class Request(NamedTuple):
    id: Raw
    fields: Fields

    @classmethod
    def read(cls, body: bytes) -> Self:
        """As far as its id, which any later error carries."""
        try:
            document = read_document(body)
        except InvalidRequest as error:
            raise RpcError(Code.PARSE_ERROR, error.detail) from None
        try:
            fields = as_object(document)
        except InvalidRequest:
            raise RpcError(Code.INVALID_REQUEST, "The body must be one JSON-RPC request, and no batch.") from None
        if not _REQUEST_ID.match(request_id := bytes(fields.get("id", b""))):
            raise RpcError(Code.INVALID_REQUEST, "The request needs an 'id', as text or a number.")
        return cls(Raw(request_id), fields)

    def method(self, version: str) -> str:
        """`version` is what the caller has stated, if anything. The names of 0.3's methods have a slash."""
        method = text_in(self.fields.get("method", NULL))
        if text_in(self.fields.get("jsonrpc", NULL)) != "2.0" or method is None:
            raise RpcError(Code.INVALID_REQUEST, 'The request needs "jsonrpc": "2.0" and a \'method\'.')
        version = version.strip() or ("0.3" if "/" in method else VERSION)
        if not _OUR_VERSION.fullmatch(version):
            raise RpcError(Code.VERSION_NOT_SUPPORTED, f"This agent speaks A2A {VERSION}, not {shown(version)}.")
        return method

    @property
    def params(self) -> Raw:
        params = self.fields.get("params", NULL)
        return Raw(b"{}") if params == NULL else params


class Id(str, Field):
    """A caller's name for a message or a context."""

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_name(text(value), _ID_BYTES))


class Moment(float, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_time(text(value)))


class _Camel(Model, rename="camel", kw_only=True):
    pass


_Length = Annotated[int, Meta(ge=0, lt=2**31)]


class Message(_Camel, kw_only=True):
    message_id: Id
    parts: Annotated[list[Raw], Meta(min_length=1, max_length=BATCH_ITEMS)]
    role: str | int = "ROLE_USER"
    context_id: Id | None = None
    task_id: Name | None = None


class Configuration(_Camel):
    return_immediately: bool = False
    history_length: _Length | None = None
    task_push_notification_config: Raw = NULL


class OneTask(_Camel):
    id: Name
    history_length: _Length | None = None


class Listing(_Camel):
    context_id: Id | None = None
    status: State = State.UNSPECIFIED
    status_timestamp_after: Moment | None = None
    page_size: Annotated[int, Meta(ge=1, le=100)] = 50
    page_token: Annotated[str, Meta(pattern=r"\A([0-9]{1,16}\.[0-9]{1,9})?\Z")] = ""
    history_length: _Length = 0
    include_artifacts: bool = False


class Sending(NamedTuple):
    message: Message
    configuration: Configuration
    data: bytes  # {"text", "parts"}


def _given(document: Raw, what: str) -> Fields:
    """Protobuf's JSON may name a field as `task_id` too, and takes null and "" for unset."""
    fields = as_object(document, what).items()
    return {_UNDERSCORED.sub(lambda it: it[1].upper(), name): it for name, it in fields if it not in (NULL, Raw(b'""'))}


def read_params(model: type[M], document: Raw, what: str = "'params'") -> M:
    """Other fields are ignored, as the protocol asks."""
    known = members(model, []) or {}
    fields = {name: value for name, value in _given(document, what).items() if name in known}
    return decode(model, Raw(msgspec.json.encode(fields)))


def read_sending(params: Raw) -> Sending:
    fields = _given(params, "'params'")
    message = read_params(Message, fields.get("message", NULL), "'message'")
    configuration = read_params(Configuration, fields.get("configuration", Raw(b"{}")), "'configuration'")
    if configuration.task_push_notification_config != NULL:
        raise no_push()
    if str(message.role).strip().upper() not in ("ROLE_USER", "USER", "1"):
        raise InvalidRequest(f"'role' must be ROLE_USER, not {shown(message.role)}.")
    texts = [_checked_text(part, f"'parts[{index}]'") for index, part in enumerate(message.parts)]
    data = {"text": "\n".join(it for it in texts if it is not None), "parts": message.parts}
    return Sending(message, configuration, msgspec.json.encode(data))


def _checked_text(part: Raw, what: str) -> str | None:
    """None for a part of another kind. A `url` is only passed on."""
    fields = as_object(part, what)
    kinds = [kind for kind in _CONTENTS if fields.get(kind, NULL) != NULL]
    kinds = kinds or ["data"] * ("data" in fields)  # for which null is a value
    if len(kinds) != 1:
        raise InvalidRequest(f"{what} must have exactly one of {', '.join(map(shown, _CONTENTS))}.")
    if (kind := kinds[0]) == "data":
        return None
    if (content := text_in(fields[kind])) is None:
        raise InvalidRequest(f"{what}: '{kind}' must be text.")
    if kind == "raw":
        bare = content.rstrip("=").translate(_FROM_URL_SAFE)
        try:
            base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)
        except ValueError:
            raise InvalidRequest(f"{what}: 'raw' must be base64.") from None
    return content if kind == "text" else None


def text_in(value: Raw) -> str | None:
    """None if it is JSON of another type."""
    return msgspec.json.decode(value, type=str) if memoryview(value)[0] == ord('"') else None


def part_for(value: str) -> Json:
    """For a worker's JSON."""
    return {"text" if value.startswith('"') else "data": Raw(value)}
