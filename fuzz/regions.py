"""What comes from another region. The parsers are the real ones, and the backends behind them agree to everything."""

import time
from collections.abc import Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from types import SimpleNamespace
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.msgpack import encode

from sidecar.core.errors import BackendUnavailable, SidecarError
from sidecar.core.formats.documents import MALFORMED
from sidecar.messaging.regions.calls.asking import Asker
from sidecar.messaging.regions.calls.operations import OPERATION, Forwarded
from sidecar.messaging.regions.calls.routing import Router
from sidecar.messaging.regions.calls.wire import Problem, Reply, Request
from sidecar.messaging.regions.events import Arrivals
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.packs import Message
from sidecar.messaging.regions.procedures import Served
from sidecar.messaging.regions.receiving import Receiver
from sidecar.messaging.regions.wire import Batch, Frame
from sidecar.ops.erasure import regions as erasures
from sidecar.work.global_spaces.service import GlobalSpaces
from sidecar.work.remote_tasks import arriving as tasks
from sidecar.work.remote_tasks.home import Home
from sidecar.work.spending.remote import RESERVE
from sidecar.work.spending.service import SpendingService


class _Agreeing(SimpleNamespace):
    """Any attribute, call or wait gives another such object."""

    def __getattr__(self, _: str) -> Any:
        return _AGREEING

    def __call__(self, *_: object, **__: object) -> Any:
        return self

    __getitem__ = __call__

    def __await__(self) -> Generator[None, None, Any]:
        yield from ()
        return self


_AGREEING: Any = _Agreeing(is_bound=False, region="fra")


def _run(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        copy_context().run(work.send, None)  # as a task would, since a call sets its caller in the context
    except StopIteration as end:
        return end.value
    raise AssertionError("nothing here waits")


async def _apply(_: object, args: dict[str, Any]) -> object:
    encode(args, enc_hook=lambda _: None)
    return SimpleNamespace(is_stale=False, done=len(args["messages"]), obstacle=None, cursor="moved")


async def _no_shortage(*_: object) -> None: ...


_KERNEL: Any = _Agreeing(
    now=time.time,
    scripts=_Agreeing(call=_apply),
    intake=_Agreeing(shortage=_no_shortage),
    log=_Agreeing(latest_info=SimpleNamespace(config={"duplicate_window": 1e30})),
    draining=True,
)
_TASKS = tasks.Arrivals(_KERNEL, _AGREEING, _AGREEING, _AGREEING, _AGREEING)
_PREPARES = {
    "space": GlobalSpaces(_KERNEL, _AGREEING, _AGREEING).prepare,
    "task": _TASKS.prepare_task,
    "task_cancel": _TASKS.prepare_cancel,
    "task_report": Home(_KERNEL, _AGREEING, _AGREEING, _AGREEING, _AGREEING).prepare_report,
    "task_usage": lambda *sent: SpendingService._prepare_usage(_AGREEING, *sent),
    "cap": lambda *sent: SpendingService._prepare_notice(_AGREEING, *sent),
    "erasure": erasures.kind(_KERNEL, _AGREEING).prepare,
}
_KINDS = {name: Kind(name, name, prepare) for name, prepare in _PREPARES.items()}
_NAMES = ["event", *_KINDS]


def _receive(batch: bytes) -> object:
    receiver = Receiver(_KERNEL, "sin", _KINDS, Arrivals(_KERNEL, "sin", _AGREEING, (), _AGREEING))
    return _run(receiver.take([SimpleNamespace(data=encode(Frame(0, True, batch)), reply="inbox")]))[0]


def _batch(kind: str, body: bytes) -> bytes:
    return encode(Batch("origin", None, "pack", 0, [Message(kind, body, 1), None]))


def messages(data: bytes) -> None:
    """The first byte picks the kind. Whatever the body is, the link gets past it."""
    assert _receive(_batch(_NAMES[sum(data[:1]) % len(_NAMES)], data[1:])) == "moved"


def batches(data: bytes) -> None:
    with suppress(*MALFORMED, BackendUnavailable):
        assert _receive(data) == "moved"


_OPERATION = _Agreeing(id="op", travels=True, is_stream=False, path="/v1/leases/{name}", variables={"name": None})


async def _refuse(call: Any) -> None:
    raise SidecarError(f"{dict(call.url.query)} {call.url.path} {call.idempotency_key}")


_ASSEMBLY = _Agreeing(
    endpoints=[_Agreeing(operation=_OPERATION, run=_refuse)],
    services=_Agreeing(all=lambda _: [Served(RESERVE, _AGREEING)]),
)
_PEERS = _Agreeing(region="fra", active=["sin"], definitions=_Agreeing(by_name=["sin"]))
_ROUTER = Router(_KERNEL, _ASSEMBLY, _Agreeing(links={}), _PEERS, _AGREEING)


def calls(data: bytes) -> None:
    """As a request and as a reply. Either ends with a result or with an error of the API."""
    with suppress(*MALFORMED):
        request = msgspec.msgpack.decode(data, type=Request)
        try:
            _run(_ROUTER._decide("sin", request))
        except SidecarError as error:
            encode(Problem.of(error))
        except MALFORMED as error:
            raise AssertionError("the arguments' fault is not named") from error
    link = _Agreeing(max_payload=2**20, fault="none is in doubt", request=lambda *_: _Agreeing(data=data))
    with suppress(SidecarError):
        _run(Asker(_KERNEL, link, "call", "").ask(Request("id", "sin", "agent", "clock", Raw(b"\xc0"))))


_ABOUT = {"run": "r", "created": 1, "task": "t", "round": 0}
_CHANGE = {"space": "s", "key": "k", "id": "0" * 26, "check": 1, "region": "sin"}
_PARCEL = {"uris": ["s3://a/b"], "contents": ["AA=="]}
_TASK = {
    **_ABOUT,
    "event": "0a",
    "to": "w",
    "type": "a.b",
    "agent": "a",
    "traceparent": f"00-{'1' * 32}-{'1' * 16}-01",
    "input": "[1]",
    "given": '{"results": {}}',
    "parcel": _PARCEL,
    "line": [1],
    "caps": [],
    "clock": "a:1",
    "labels": {"k": "v"},
    "tenant": "t",
    "subject": "s",
}
_OUTCOME = {"result": "1", "tasks": '{"u": {"to": "w"}}', "parcel": _PARCEL}
_SAID = {"kind": "said", "dispatch": 1, "parts": ["ta", "d1"]}
_BODIES = [
    ("event", b'{"type": "a.b", "id": "e", "agent": "a", "time": "2030-01-31T09:30:00Z", "tenant": "t", "data": [1]}'),
    ("space", encode({"type": "patch", **_CHANGE, "patch": '{"incr": {"n": 1}, "add": {"s": [1]}}'})),
    ("space", encode({"type": "base", **_CHANGE, "put": "", "value": "[1]", "folded": {"sin": 1}})),
    ("task", encode(_TASK)),
    ("task_cancel", encode(_ABOUT)),
    ("task_cancel", encode(_ABOUT).replace(b"\xa1r", b"\xa1\xff")),
    ("task_cancel", b"\x81\xa1x" + b"\x91" * 100_000),
    ("task_report", encode(_ABOUT | {"event": "0a", "output": [_SAID], "outcome": _OUTCOME})),
    ("task_usage", encode({"owner": _ABOUT | {"region": "sin", "line": [1]}, "id": "i", "usage": [1] * 7})),
    ("cap", encode({"id": 1, "at": 1})),
    ("erasure", encode({"id": "e", "runs": ["r"], "spaces": ["s"]})),
]
MESSAGES = [bytes([_NAMES.index(kind)]) + body for kind, body in _BODIES]
BATCHES = [_batch(*_BODIES[0]), _batch("resync", b"")]
_FORWARDED = Forwarded("op", {"name": "n"}, "wait=1", b"{}", "key", _TASK["traceparent"])
CALLS = [
    encode(Request("id", "fra", "agent", OPERATION.name, Raw(encode(_FORWARDED)))),
    encode(Reply(problem=Problem("lease_held", "Held.", 1, {"holder": [1, {"a": None}]}, {"result": b"1"}))),
    encode(Reply(pending_at="instance")),
    b"\xc1",
]
