"""What the NATS account's limits leave to one namespace."""

import asyncio
import math
from collections.abc import Collection
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.stream_info import StreamInfo

T = TypeVar("T")

# NATS does not answer a user who lacks the right to ask. Waiting for the link's own deadline would end the connection.
_PATIENCE_SECONDS = 1


class Quota(NamedTuple):
    """Infinite where there is no limit."""

    bytes: float = math.inf  # for the sum of the streams' limits
    stream_bytes: float = math.inf
    streams: float = math.inf


class _Limits(Struct):
    max_storage: int = -1
    max_streams: int = -1
    storage_max_stream_bytes: int = -1


class _Tier(Struct):
    limits: _Limits
    streams: int = 0
    reserved_storage: int | None = None  # from NATS 2.10


class _Usage(_Tier):
    tiers: dict[str, _Tier] = {}  # by replicas, such as "R3", in place of `limits`


class _Page(Struct):
    total: int
    streams: list[StreamInfo] | None = None


class Account(NamedTuple):
    usage: _Usage
    own: Collection[StreamInfo]
    others: list[StreamInfo] | None  # None if this user may not list them

    @property
    def tiers(self) -> list[int]:
        """The numbers of replicas that have storage, if the account's limits depend on them."""
        return sorted(int(name[1:]) for name, tier in self.usage.tiers.items() if tier.limits.max_storage)

    def quota(self, replicas: int) -> Quota:
        is_tiered = bool(self.usage.tiers)
        tier = self.usage.tiers.get(f"R{replicas}") if is_tiered else self.usage
        if tier is None:
            return Quota(0)
        # Each replica counts, except in the tiers of newer servers.
        counts_replicas = not is_tiered or tier.reserved_storage is None

        def reserved(streams: Collection[StreamInfo], by_replica: bool) -> list[int]:
            return [
                max(it.config["max_bytes"], 0) * (it.replicas if by_replica else 1) * (it.config["storage"] == "file")
                for it in streams
                if not is_tiered or it.replicas == replicas
            ]

        own, limits = reserved(self.own, by_replica=False), tier.limits
        if self.others is None:
            taken = max((tier.reserved_storage or 0) - sum(own), 0)
        else:
            taken = sum(reserved(self.others, counts_replicas))
        free = max(limits.max_storage - taken, 0) // (replicas if counts_replicas else 1)
        return Quota(
            free if limits.max_storage >= 0 else math.inf,
            limits.storage_max_stream_bytes if limits.storage_max_stream_bytes > 0 else math.inf,
            max(limits.max_streams - tier.streams + len(own), 0) if limits.max_streams > 0 else math.inf,
        )

    @property
    def limits_storage(self) -> bool:
        return bool(self.usage.tiers) or self.usage.limits.max_storage >= 0


async def read_account(link: NatsLink, own: Collection[StreamInfo]) -> Account | None:
    """None if this user may not ask. `own` are the namespace's streams."""
    usage = await _ask(link, "$JS.API.INFO", b"", _Usage)
    if usage is None:
        return None
    account = Account(usage, own, [])
    if not account.limits_storage:
        return account
    names, listed = {info.config["name"] for info in own}, list[StreamInfo]()
    while page := await _ask(link, "$JS.API.STREAM.LIST", b'{"offset":%d}' % len(listed), _Page):
        listed += page.streams or []
        if not page.streams or len(listed) >= page.total:
            return account._replace(others=[info for info in listed if info.config["name"] not in names])
    return account._replace(others=None)


async def _ask(link: NatsLink, subject: str, request: bytes, model: type[T]) -> T | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return msgspec.json.decode((await link.request(subject, request)).data, type=model)
    except (TimeoutError, msgspec.DecodeError):
        return None
