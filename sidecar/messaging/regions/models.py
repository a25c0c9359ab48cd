"""What other features and the command line know of regions."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec import Struct

NAME = "regions"

Owner = dict[str, str]  # of a message: its `run`, `tenant` or `space`


class Kind(NamedTuple):
    """An extension point: a kind of message between regions. Scripts send one with `regions.send`."""

    name: str
    # The Lua module whose `apply(value, from)` runs in the script that moves the link's cursor.
    # If that is refused, its `on_refusal(value, detail)` runs, if it has one.
    module: str
    # Given the sender and the body, checks the sender's rights and returns that value, or None to skip the message.
    prepare: Callable[[str, bytes], Awaitable[object]]
    # Sends the region all that it should have: it is new, or too far behind, or some region has lost writes.
    snapshot: Callable[[str], Awaitable[object]] | None = None


class Peer(Struct):
    """Another region, as every sidecar of the namespace knows it."""

    home: str  # this region's name
    send: str  # patterns, with spaces between
    max_bytes: int
    retention: float
    since: int  # the end of the log when it joined
    full: bool = False
    retired: bool = False
    excess: int = 0  # bytes by which the outgoing stream has grown for it


class PeerStatus(Struct):
    name: str
    connected: bool = False
    lag: float = 0
    pending: int = 0
    held_bytes: int = 0
    max_bytes: int = 0
    problem: str | None = None
    clock_offset: float | None = None
    round_trip: float | None = None
    refused: int = 0
    last_refusal: str | None = None
    warnings: list[str] = []
    retired: bool = False


class Regions(Struct):
    region: str | None
    regions: list[PeerStatus]
