"""The one connection to NATS: kept up, with requests that fail within a deadline and never wait in a buffer."""

import asyncio
import itertools
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable
from sidecar.core.logins import Login, nats_options
from sidecar.core.namespace import random_id
from sidecar.core.tasks.background import collect, pauses

log = logging.getLogger(__name__)

# RuntimeError is what uvloop raises for a write to a socket that has just closed.
_CLIENT_ERRORS = (nats.errors.Error, OSError, TimeoutError, RuntimeError)
_REFUSED = re.compile('permissions violation for publish to "(.+?)"', re.IGNORECASE)
# The client's words for a failed connection, which do not say where to look.
_PLAIN_WORDS = {
    "no servers available for connection": "no connection could be made to its address",
    "empty response from server when expecting INFO message": "its address is open, but no NATS answers there",
}

Request = tuple[str | None, bytes, dict[str, str] | None]


class NotPermitted(BackendUnavailable):
    """The NATS user lacks a right, so waiting does not help."""


@dataclass(eq=False)
class Listener:
    subject: str
    handler: Callable[[Msg], Awaitable[None]]
    queue: str = ""
    subscription: Subscription | None = None


class _Client(Client):
    @property
    def is_clustered(self) -> bool:
        return bool(self._server_info.get("cluster"))

    @property
    def peers(self) -> list[str]:
        named = [*self._server_info.get("connect_urls", ()), *(url.netloc for url in self.discovered_servers)]
        return sorted(set(named))

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # The library's own first sends what is buffered. If that fails or hangs, it never says that it has closed.
        if self._err:
            self._pending, self._pending_data_size = [], 0
        await super()._close(status, do_cbs)

    @staticmethod
    def _parse_header_lines(raw: bytes) -> dict[str, str]:
        # The library's own checks each name character by character, which shows in the cost of every fetch.
        fields = (line.partition(":") for line in raw.decode(errors="replace").split("\r\n"))
        return {name: value.strip() for name, colon, value in fields if colon}


class NatsLink:
    def __init__(self, login: Login, client_name: str, inbox: str) -> None:
        self.fault: str | None = "NATS has not been reached yet."
        self.on_change: list[Callable[[], None]] = []
        self.max_payload = 1024 * 1024
        self.is_clustered = False
        self._login = login
        # The other servers that the cluster has named, with the scheme and host that it was reached under.
        self._peers: list[str] = []
        self._reached_as = ("nats", "")
        self._client_name = client_name
        self._client: Client | None = None
        self._broken = asyncio.Event()
        self._left_because: str | None = None
        self._inbox = f"{inbox}.{random_id()}."
        self._request_numbers = itertools.count()
        self._replies: dict[str, asyncio.Future[Msg]] = {}
        self._last_heard = 0.0
        # When NATS last said that the user may not publish to a subject, which the client gives in lower case.
        self._refused_at: dict[str, float] = {}
        self._listeners = {Listener(self._inbox + "*", self._on_reply)}

    def renew_login(self, login: Login) -> None:
        self._login = login

    async def run(self) -> None:
        waits = pauses()
        peer = None
        while True:
            client = _Client()
            try:
                await self._connect(client, peer)
                waits, peer = pauses(), None
                await self._broken.wait()
                self._peers = client.peers or self._peers
                self._go_down(self._left_because or "The connection to NATS was lost.")
                if self._left_because and self._peers:
                    peer = random.choice([None, *self._peers])
            except (*_CLIENT_ERRORS, ValueError) as error:
                if peer is None:
                    self._go_down(f"NATS cannot be reached: {_in_plain_words(client.last_error or error)}.")
                # In turns, since the addresses that a cluster names may be out of date or out of reach.
                peer = random.choice(self._peers) if self._peers and peer is None else None
            finally:
                self._client = None
                await _close(client)
            await asyncio.sleep(next(waits))

    async def _connect(self, client: _Client, peer: str | None) -> None:
        broken = self._broken = asyncio.Event()
        self._left_because = None

        async def on_closed() -> None:
            broken.set()

        async def on_error(error: Exception) -> None:
            log.debug("NATS reported an error", extra={"reason": repr(error)})
            if refused := _REFUSED.search(str(error)):
                self._refused_at[refused[1].lower()] = time.monotonic()

        options = nats_options(self._login)
        if peer:
            scheme, host = self._reached_as
            # Peers are named by address, and their certificates by the configured name.
            options |= {"servers": [f"{scheme}://{peer}"], "tls_hostname": host}
        # A fresh client each time: the library's own reconnect would send old publishes late, and can give up for good.
        await client.connect(
            name=self._client_name,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=int(timing.BACKEND_DEADLINE_SECONDS),
            pending_size=0,
            error_cb=on_error,
            closed_cb=on_closed,
            disconnected_cb=on_closed,
            **options,
        )
        if peer is None and (url := client.connected_url):
            self._reached_as = (url.scheme, url.hostname or "")
        self.is_clustered, self._peers = client.is_clustered, client.peers
        for listener in list(self._listeners):
            listener.subscription = await client.subscribe(listener.subject, listener.queue, listener.handler)
        self._client, self.fault, self.max_payload = client, None, client.max_payload
        self._changed()

    def _go_down(self, fault: str) -> None:
        self._client, self.fault = None, fault
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(BackendUnavailable(f"{fault} The outcome is unknown; repeat the call."))
        self._replies.clear()
        self._changed()

    def _changed(self) -> None:
        for callback in self.on_change:
            callback()

    async def listen(self, listener: Listener) -> None:
        """Subscribe, now and after every reconnect."""
        self._listeners.add(listener)
        if self._client:
            with suppress(*_CLIENT_ERRORS):
                listener.subscription = await self._client.subscribe(listener.subject, listener.queue, listener.handler)

    async def unlisten(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        subscription, listener.subscription = listener.subscription, None
        if subscription:
            with suppress(*_CLIENT_ERRORS):
                await subscription.unsubscribe()

    async def hint(self, subject: str, payload: bytes = b"", reply: str = "") -> None:
        """Send a message that may be lost: a tick makes up for it."""
        if self._client:
            with suppress(*_CLIENT_ERRORS):
                await self._client.publish(subject, payload, reply)

    async def sync(self) -> None:
        """Return once the server has seen everything sent so far, subscriptions included."""
        await self.request_all([(None, b"", None)])

    async def request(self, subject: str, payload: bytes = b"", headers: dict[str, str] | None = None) -> Msg:
        return (await self.request_all([(subject, payload, headers)]))[0]

    async def request_all(self, requests: list[Request]) -> list[Msg]:
        """Send (subject, payload, headers) in order, without waiting in between. No subject means an echo."""
        client = self._client
        if client is None:
            raise BackendUnavailable(self.fault)
        loop = asyncio.get_running_loop()
        replies = {f"{self._inbox}{next(self._request_numbers)}": loop.create_future() for _ in requests}
        self._replies.update(replies)
        deadline = loop.call_later(timing.BACKEND_DEADLINE_SECONDS, self._give_up, replies, requests)
        try:
            for inbox, (subject, payload, headers) in zip(replies, requests, strict=True):
                await client.publish(subject or inbox, payload, inbox if subject else "", headers)
            return await collect(list(replies.values()))
        except _CLIENT_ERRORS as error:
            raise BackendUnavailable(f"NATS did not take the request: {error}. Repeat the call.") from error
        finally:
            deadline.cancel()
            for inbox in replies:
                self._replies.pop(inbox, None)

    def _give_up(self, replies: dict[str, "asyncio.Future[Msg]"], requests: list[Request]) -> None:
        since = time.monotonic() - 2 * timing.BACKEND_DEADLINE_SECONDS
        refused = [it for it, _, _ in requests if it and self._refused_at.get(it.lower(), since) > since]
        kind, detail = BackendUnavailable, "NATS did not answer in time. The outcome is unknown; repeat the call."
        if refused:
            kind = NotPermitted
            detail = f"The NATS user may not publish to {refused[0]}. docs/guides/security.md has the rights."
        for reply in replies.values():
            if not reply.done():
                reply.set_exception(kind(detail))
        # A refused request gets no answer from a sound server either, and other calls need the connection.
        if not refused and time.monotonic() - self._last_heard > timing.BACKEND_DEADLINE_SECONDS * 0.9:
            self.leave("NATS did not answer in time.")

    def leave(self, reason: str) -> None:
        """Give up this connection, and try any of the servers."""
        self._left_because = reason
        self._broken.set()

    async def _on_reply(self, message: Msg) -> None:
        self._last_heard = time.monotonic()
        reply = self._replies.pop(message.subject, None)
        if reply and not reply.done():
            reply.set_result(message)


def _in_plain_words(error: Exception) -> str:
    text = str(error).removeprefix("nats: ")
    return _PLAIN_WORDS.get(text, text) or "no answer"


async def _close(client: Client) -> None:
    def abort() -> None:
        # The library would wait for a frozen server to take what is buffered, and leave its subscriptions standing.
        with suppress(AttributeError):
            client._transport._io_writer.transport.abort()  # type: ignore[union-attr]

    aborting = asyncio.get_running_loop().call_later(0.25, abort)
    # A client that never connected fails in several ways as it closes.
    with suppress(Exception):
        async with asyncio.timeout(0.5):
            await client.close()
    aborting.cancel()
