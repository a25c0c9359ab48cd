"""What JetStream says of a stream."""

from typing import Any

from msgspec import Struct

NANOSECONDS = 10**9  # in a second
_HEARTBEAT_NANOSECONDS = 2.5e9  # a leader hears from each replica every second


class StreamState(Struct):
    messages: int
    bytes: int
    first_seq: int
    last_seq: int
    first_ts: str
    last_ts: str
    subjects: dict[str, int] | None = None  # only if asked for


class Peer(Struct):
    name: str
    current: bool = False
    active: int = 0  # nanoseconds since it was heard from

    @property
    def keeps_up(self) -> bool:
        return self.current and self.active < _HEARTBEAT_NANOSECONDS


class Group(Struct):
    """The servers that hold a stream, as the one that answers sees them. `replicas` are the others."""

    name: str = ""  # of the cluster
    leader: str = ""
    replicas: list[Peer] = []

    @property
    def is_leaders_view(self) -> bool:
        return bool(self.leader) and all(peer.name != self.leader for peer in self.replicas)

    @property
    def has_quorum(self) -> bool:
        heard = sum(peer.keeps_up for peer in self.replicas)
        return 2 * (heard + 1) > len(self.replicas) + 1


class StreamInfo(Struct):
    config: dict[str, Any]
    state: StreamState
    cluster: Group | None = None

    @property
    def leader(self) -> str:
        return self.cluster.leader if self.cluster and self.cluster.name else ""

    @property
    def replicas(self) -> int:
        return int(self.config["num_replicas"])

    def room(self, share: float) -> float:
        """Bytes left of this share of the stream's limit."""
        limit: int = self.config["max_bytes"]
        return limit * share - self.state.bytes if limit > 0 else float("inf")


def nanoseconds(seconds: float) -> int:
    return round(seconds * NANOSECONDS)
