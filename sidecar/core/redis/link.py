"""The one connection to Redis: kept up, with one command at a time and a deadline on each."""

import asyncio
from collections.abc import Callable
from typing import Any

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisClusterException, RedisError, ResponseError

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable
from sidecar.core.logins import Login
from sidecar.core.redis.sentinels import Sentinels, View
from sidecar.core.redis.servers import open_connection
from sidecar.core.tasks.background import pauses

NO_REDIS = "This process has no Redis."
_CONNECT_SECONDS = 5.0
_CLIENT_ERRORS = (RedisError, RedisClusterException, OSError, TimeoutError)


class RedisLink:
    def __init__(self, login: Login | None, key: str) -> None:
        self.fault: str | None = "Redis has not been reached yet." if login else NO_REDIS
        self.on_change: list[Callable[[], None]] = []
        self._login = login
        self._key = key
        self._sentinels: Sentinels | None = None
        self._connection: AbstractConnection | None = None
        self._reply: asyncio.Future[Any] | None = None
        self._reading: asyncio.Timeout | None = None

    def renew_login(self, login: Login | None) -> None:
        self._login = login

    async def run(self) -> None:
        waits = pauses()
        while login := self._login:
            connection = None
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    connection, named_by = await open_connection(login, self._key)
                    # Fails while Redis loads its data, which a connect alone would not show.
                    await connection.send_command("EXISTS", self._key)
                    await connection.read_response()
                connected_at = asyncio.get_running_loop().time()
                await self._serve(connection, named_by)
                if asyncio.get_running_loop().time() - connected_at > 1:
                    waits = pauses()
            except (*_CLIENT_ERRORS, TypeError, ValueError) as error:  # the last two: options that Cluster refuses
                self._lose(error)
            finally:
                if connection:
                    await connection.disconnect(nowait=True)
            await asyncio.sleep(next(waits))

    async def _serve(self, connection: AbstractConnection, named_by: tuple[Sentinels, View] | None) -> None:
        self._sentinels = named_by[0] if named_by else None
        async with asyncio.TaskGroup() as group:
            watching = named_by and group.create_task(named_by[0].watch(named_by[1], self.drop))
            self._set_state(connection, None)
            try:
                await self._read_replies(connection)
            except _CLIENT_ERRORS as error:
                self._lose(error)
            if watching:
                watching.cancel()

    def _lose(self, error: Exception) -> None:
        self.drop(f"Redis cannot be reached: {str(error).rstrip('.') or 'no answer'}.")

    def note_work(self) -> None:
        if self._sentinels:
            self._sentinels.note_work()

    async def _read_replies(self, connection: AbstractConnection) -> None:
        # Always reading, so that a closed connection is noticed at once and at no cost in requests.
        try:
            async with asyncio.timeout(None) as self._reading:
                while True:
                    try:
                        reply = await connection.read_response()
                    except ResponseError as error:
                        reply = error
                    if self._reply and not self._reply.done():
                        self._reply.set_result(reply)
        except TimeoutError:
            if self._connection:
                raise
        finally:
            self._reading = None

    def drop(self, fault: str) -> None:
        """Give up this connection, and look for the server afresh."""
        if self._reading and self._connection:
            self._reading.reschedule(0)
        if self._reply and not self._reply.done():
            self._reply.set_exception(BackendUnavailable(f"{fault} The outcome is unknown; repeat the call."))
        self._set_state(None, fault)

    def _set_state(self, connection: AbstractConnection | None, fault: str | None) -> None:
        self._connection, self.fault = connection, fault
        for callback in self.on_change:
            callback()

    async def execute(self, *command: bytes) -> Any:
        """The reply, or the `ResponseError` that came in its place. One caller at a time."""
        connection = self._connection
        if connection is None or not connection.is_connected:
            raise BackendUnavailable(self.fault or "The connection to Redis was lost.")
        loop = asyncio.get_running_loop()
        reply = self._reply = loop.create_future()
        deadline = loop.call_later(timing.BACKEND_DEADLINE_SECONDS, self.drop, "Redis did not answer in time.")
        packed = b"*%d\r\n" % len(command) + b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in command)
        try:
            if len(packed) < 16384:
                await connection.send_packed_command(packed, check_health=False)
            else:
                # A large write waits for a frozen server to read, so it needs the deadline too.
                async with asyncio.timeout(timing.BACKEND_DEADLINE_SECONDS):
                    await connection.send_packed_command(packed, check_health=False)
        except _CLIENT_ERRORS as error:
            self.drop(f"The connection to Redis was lost: {str(error).rstrip('.') or 'no answer'}.")
        try:
            return await reply
        finally:
            deadline.cancel()
