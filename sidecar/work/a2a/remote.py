"""Calls to an outside A2A agent."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Annotated, Generic, Self, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.api.http.outbound import read_answer
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.fields import Duration
from sidecar.core.formats.hosts import is_loopback
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.core.formats.names import shown
from sidecar.messaging.queues.settings import Url
from sidecar.messaging.transports.callback_post import Target, delay_in
from sidecar.work.a2a.protocol import CARD_PATH, VERSION, Json, State

T = TypeVar("T")

_CALL_SECONDS = 30
_QUOTED_BYTES = 1000
_SEARCHED_PAGES, _SEARCHED_PAGE_SIZE = 10, 20
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_SETTLED = re.compile(rb"TASK_STATE_(INPUT_REQUIRED|AUTH_REQUIRED|COMPLETED|FAILED|CANCELED|REJECTED)")
_LONGEST_STATE = max(map(len, State))

_Id = Annotated[str, Meta(max_length=1024)]  # so that a step which has it stays in Redis


class Trouble(Exception):
    """A call that got no usable answer."""


class Busy(Trouble):
    """The agent has not taken the call."""

    def __init__(self, detail: str, delay: Duration | None = None) -> None:
        super().__init__(detail)
        self.delay = delay


class Broken(Trouble):
    """The agent may or may not have acted on the call."""


class Refusal(Trouble):
    """A JSON-RPC error."""

    def __init__(self, detail: str, code: int) -> None:
        super().__init__(detail)
        self.code = code


class _Wire(Struct, rename="camel"):
    pass


class _Interface(_Wire):
    url: str
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str | None = None


class _Capabilities(_Wire):
    streaming: bool | None = False


class _Card(_Wire):
    supported_interfaces: list[_Interface] = []
    capabilities: _Capabilities = msgspec.field(default_factory=_Capabilities)
    default_input_modes: list[str] = []


class Message(_Wire):
    message_id: str = ""
    role: str = ""
    parts: list[dict[str, Raw]] = []


class Artifact(_Wire):
    parts: list[dict[str, Raw]] = []


class Status(_Wire):
    state: State
    message: Message | None = None
    timestamp: str | None = None


class Task(_Wire):
    id: _Id
    status: Status
    context_id: _Id | None = None
    artifacts: list[Artifact] | None = None
    history: list[Message] | None = None

    def has_had(self, message_id: str) -> bool:
        return any(it.message_id == message_id for it in self.history or ())


class _Sent(_Wire):
    task: Task | None = None
    message: Message | None = None


class _Listed(_Wire):
    tasks: list[Task] = []
    next_page_token: str | None = None


class _Error(Struct):
    code: int
    message: str = ""


class _Reply(Struct, Generic[T]):
    result: T | None = None
    error: _Error | None = None


class Remote:
    def __init__(self, session: aiohttp.ClientSession, target: Target, traceparent: str | None) -> None:
        self._session = session
        self._target = target
        self._headers = {"A2A-Version": VERSION}
        if target.token:
            self._headers["Authorization"] = f"Bearer {target.token}"
        if traceparent:
            self._headers["traceparent"] = traceparent
        self._card = _Card()
        self._interface = _Interface("")

    async def read_card(self, is_listed: Callable[[str], bool]) -> Self:
        """`is_listed` says whether SIDECAR_CALLBACK_HOSTS has a URL's host."""
        base = urlsplit(self._target.url)
        card_url = base if base.path.endswith(".json") else base._replace(path=base.path.rstrip("/") + CARD_PATH)
        async with self._request("GET", card_url.geturl(), None, _CALL_SECONDS) as reply:
            self._card = await self._decoded(reply, _Card, "card")
        for it in self._card.supported_interfaces:
            if it.protocol_binding.upper() == "JSONRPC" and it.protocol_version.partition(".")[0] == "1":
                check_endpoint(it.url, self._target.url, is_listed)
                self._interface = it
                return self
        raise Trouble(f"The outside agent's card offers no JSON-RPC interface of A2A {VERSION}.")

    @property
    def takes_only_text(self) -> bool:
        modes = self._card.default_input_modes
        return bool(modes) and all(it.lower().partition("/")[0] == "text" for it in modes)

    async def send(self, message: Json) -> Task | Message:
        params = {"message": {**message, "role": "ROLE_USER"}, "configuration": {"returnImmediately": True}}
        # An agent may make the call wait for its result all the same, so only the delivery's expiry ends it.
        sent = await self._call("SendMessage", params, _Sent, None)
        if answer := sent.task or sent.message:
            return answer
        raise Trouble("The outside agent answered SendMessage with neither a task nor a message.")

    async def get(self, task_id: str) -> Task:
        return await self._call("GetTask", {"id": task_id}, Task)

    async def cancel(self, task_id: str) -> None:
        with suppress(Refusal):  # it has ended, is gone, or cannot be cancelled
            await self._call("CancelTask", {"id": task_id}, _Wire)

    async def find(self, message_id: str, context_id: str | None) -> Task | None:
        """The task that a message began, if it is among the agent's latest and the agent lists those."""
        params: Json = {"pageSize": _SEARCHED_PAGE_SIZE, "historyLength": 1000}
        params |= {"contextId": context_id} if context_id else {}
        with suppress(Refusal):
            for _ in range(_SEARCHED_PAGES):
                page = await self._call("ListTasks", params, _Listed)
                found = next((it for it in page.tasks if it.has_had(message_id)), None)
                if found or not page.next_page_token:
                    return found
                params["pageToken"] = page.next_page_token
        return None

    async def watch(self, task_id: str, seconds: float) -> None:
        """Return when the task may have ended or paused, or at once if the agent has no streams.

        The stream only says when to look, so none of it is parsed or kept.
        """
        if not self._card.capabilities.streaming:
            return
        with suppress(Trouble):
            async with self._post("SubscribeToTask", {"id": task_id}, seconds, "text/event-stream") as reply:
                latest = b""
                async for chunk in reply.content.iter_any():
                    if _SETTLED.search(latest := latest[-_LONGEST_STATE:] + chunk):
                        return

    async def _call(self, method: str, params: Json, kind: type[T], seconds: float | None = _CALL_SECONDS) -> T:
        async with self._post(method, params, seconds) as answer:
            reply = await self._decoded(answer, _Reply[kind], f"answer to {method}")  # type: ignore[valid-type]
        if error := reply.error:
            detail = f"The outside agent refused {method} with {error.code}. {self.quote(error.message)}"
            raise Refusal(detail, error.code)
        if reply.result is None:
            raise Trouble(f"The outside agent's answer to {method} has no result.")
        return reply.result

    def _post(
        self, method: str, params: Json, seconds: float | None, accept: str = "application/json"
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        tenant = {"tenant": self._interface.tenant} if self._interface.tenant else {}
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params | tenant})
        return self._request("POST", self._interface.url.strip(), body, seconds, accept)

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, body: bytes | None, seconds: float | None, accept: str = "application/json"
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = self._headers | {"Accept": accept} | ({"Content-Type": "application/json"} if body else {})
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(method, url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                yield reply
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Busy(f"The outside agent cannot be reached: {error}") from None
        except (aiohttp.ClientError, OSError, ValueError):
            raise Broken("The connection to the outside agent broke or timed out before it answered.") from None

    async def _decoded(self, reply: aiohttp.ClientResponse, kind: type[T], what: str) -> T:
        body = await read_answer(reply)
        if body is None:
            raise Trouble(f"The outside agent's {what} is over the size limit of {REQUEST_BYTES} bytes.")
        if reply.status != HTTPStatus.OK:
            complaint = f"The outside agent's {what} has the status {reply.status}. "
            complaint += self.quote(body.decode(errors="replace"))
            if reply.status in _BUSY:
                raise Busy(complaint, delay_in(reply.headers.get("Retry-After", "")))
            raise (Broken if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR else Trouble)(complaint)
        try:
            return msgspec.json.decode(read_document(body), type=kind)
        except InvalidRequest:
            raise Trouble(
                f"The outside agent's {what} is not JSON. {self.quote(body.decode(errors='replace'))}"
            ) from None
        except msgspec.DecodeError as error:
            raise Trouble(f"The outside agent's {what} is not A2A {VERSION}: {self.quote(str(error))}") from None

    def quote(self, words: str) -> str:
        """The agent's words for an error's text, which anyone may see. They may repeat the token."""
        return (words.replace(self._target.token, "***") if self._target.token else words)[:_QUOTED_BYTES]


def check_endpoint(url: str, callback_url: str, is_listed: Callable[[str], bool]) -> None:
    """A card is the outsider's word, and where it points the token goes. Only a local agent's may name loopback."""
    try:
        named, own = urlsplit(Url.parse(url)), urlsplit(callback_url)
    except ValueError as error:
        raise Trouble(f"The address on the outside agent's card {error}.") from None
    is_local = is_loopback(named.hostname or "") and is_loopback(own.hostname or "")
    if not (is_local or is_listed(named.geturl())):
        host = shown(named.netloc.rpartition("@")[2])
        raise Trouble(f"The outside agent's card names the host {host}, which is not in SIDECAR_CALLBACK_HOSTS.")
    if own.scheme == "https" and named.scheme != "https":
        raise Trouble("The outside agent's card came by https, and names an address without it.")
