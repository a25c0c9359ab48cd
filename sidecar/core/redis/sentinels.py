"""Asks the sentinels which Redis server is the primary, and hears when that changes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from sidecar.core.tasks.background import pauses

Server = tuple[str, int]

_ANSWER_SECONDS = 1.0
_BUSY_LOOK_SECONDS = 1.0
_ERRORS = (RedisError, OSError, TimeoutError)
# A manual failover leaves the old primary writable, and `+switch-master` comes a second or more after the promotion.
# Only the sentinel that leads the failover tells of it before then, so all are listened to.
_CHANNELS = ("+elected-leader", "+promoted-slave", "+switch-master")
_PROMOTING = ("select_slave", "send_slaveof_noone", "wait_promotion")
_FAILING_OVER = "Sentinel is promoting a replica"


class View(NamedTuple):
    """What one sentinel says."""

    epoch: int
    primary: Server
    is_promoting: bool
    is_down: bool


class Sentinels:
    def __init__(self, servers: list[Server], name: str, connection_to: Callable[[Server], AbstractConnection]) -> None:
        self._servers = servers
        self._name = name
        self._connection_to = connection_to
        self._doubts = [asyncio.Event() for _ in servers]
        self._next_look = 0.0

    async def find_primary(self) -> View:
        """The newest view counts, since a sentinel may not have heard of a failover yet."""
        answers = await asyncio.gather(*map(self._ask_once, self._servers))
        views = [answer for answer in answers if isinstance(answer, View)]
        if not views:
            raise RedisError(f"no sentinel names a primary for {self._name} ({answers[-1]})")
        if any(view.is_promoting for view in views):
            raise RedisError(_FAILING_OVER)
        newest = max(views, key=lambda view: (view.epoch, not view.is_down))
        if newest.is_down:
            raise RedisError("Sentinel says that the primary is down")
        return newest

    async def watch(self, known: View, leave: Callable[[str], None]) -> None:
        """Call `leave` with the reason once `known` is out of date. Runs until it is cancelled."""
        async with asyncio.TaskGroup() as group:
            for server, doubt in zip(self._servers, self._doubts, strict=True):
                group.create_task(self._listen(server, doubt))
                group.create_task(self._look(server, doubt, known, leave))

    def note_work(self) -> None:
        """A message can be lost unnoticed, so a busy sidecar also asks. An idle one has nothing to lose."""
        now = asyncio.get_running_loop().time()
        if now >= self._next_look:
            self._next_look = now + _BUSY_LOOK_SECONDS
            for doubt in self._doubts:
                doubt.set()

    async def _listen(self, server: Server, doubt: asyncio.Event) -> None:
        waits = pauses(0.1, 10)
        while True:
            connection = self._connection_to(server)
            try:
                with suppress(*_ERRORS):
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        await connection.send_command("SUBSCRIBE", *_CHANNELS)
                    while True:
                        kind, _, text = await connection.read_response()
                        # A new subscription too, for what was said while there was none.
                        if kind == "subscribe" or self._name in text.split():
                            waits = pauses(0.1, 10)
                            doubt.set()
            finally:
                await connection.disconnect(nowait=True)
            await asyncio.sleep(next(waits))

    async def _look(self, server: Server, doubt: asyncio.Event, known: View, leave: Callable[[str], None]) -> None:
        connection = self._connection_to(server)
        try:
            while await doubt.wait():
                doubt.clear()
                # Twice, because the first try may only find that the connection has gone stale.
                view = await self._ask(connection)
                view = view if isinstance(view, View) else await self._ask(connection)
                if isinstance(view, View) and view.is_promoting:
                    return leave(f"{_FAILING_OVER}.")
                if isinstance(view, View) and view.epoch > known.epoch and view.primary != known.primary:
                    return leave("Sentinel has named another primary.")
        finally:
            await connection.disconnect(nowait=True)

    async def _ask_once(self, server: Server) -> View | str:
        connection = self._connection_to(server)
        try:
            return await self._ask(connection)
        finally:
            await connection.disconnect(nowait=True)

    async def _ask(self, connection: AbstractConnection) -> View | str:
        """The sentinel's view, or why there is none."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                fields = await self._command(connection, "MASTER")
                # Unlike those fields, this names the new primary as soon as it is promoted.
                address = await self._command(connection, "GET-MASTER-ADDR-BY-NAME")
        except _ERRORS as error:
            await connection.disconnect(nowait=True)
            return str(error).rstrip(".") or "no answer"
        if not address:
            return "it is no longer monitored"
        state = dict(zip(fields[::2], fields[1::2], strict=True))
        is_down = "s_down" in state["flags"] and address == [state["ip"], state["port"]]
        primary = (address[0], int(address[1]))
        return View(int(state["config-epoch"]), primary, state.get("failover-state") in _PROMOTING, is_down)

    async def _command(self, connection: AbstractConnection, verb: str) -> Any:
        await connection.send_command("SENTINEL", verb, self._name)
        return await connection.read_response()
