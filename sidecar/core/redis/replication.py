"""Holds back what Redis has answered until enough of its replicas have it."""

from redis.exceptions import ResponseError

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable
from sidecar.core.redis.link import RedisLink
from sidecar.core.redis.script_protocol import Confirm


class Unconfirmed(BackendUnavailable):
    pass


class Replication:
    def __init__(self, link: RedisLink, replicas: int) -> None:
        # While this is set, only the gate's checks reach Redis. The first that is confirmed clears it.
        self.fault: str | None = None
        self._link = link
        self._replicas = replicas
        self._confirmed: str | None = None
        link.on_change.append(self._forget)

    def _forget(self) -> None:
        self._confirmed = None

    def request(self, is_routine: bool) -> Confirm:
        return Confirm(self._replicas, self._confirmed, is_routine)

    async def confirm(self, mark: str) -> None:
        """Call it straight after the batch whose reply has this mark: WAIT covers its own connection's writes."""
        self._confirmed = None
        answer = await self._link.execute(b"WAIT", b"%d" % self._replicas, b"%d" % timing.REPLICA_WAIT_MS)
        if isinstance(answer, ResponseError):
            self.fault = f"Redis refused WAIT, which SIDECAR_REDIS_MIN_REPLICAS needs: {str(answer).rstrip('.')}."
        elif answer < self._replicas:
            self.fault = (
                f"Too few Redis replicas confirm writes: {answer}, and SIDECAR_REDIS_MIN_REPLICAS is {self._replicas}."
            )
        else:
            self.fault, self._confirmed = None, mark
            return
        raise Unconfirmed(f"{self.fault} The outcome is unknown; repeat the call.")
