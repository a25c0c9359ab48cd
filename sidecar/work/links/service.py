"""Making, checking and revoking links, and ending what a link has open once it is no longer good."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from sidecar.core.errors import OUTAGES, InvalidRequest
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.work.links.models import LONGEST_SECONDS, NAME, Signing, Token, no_longer_good, sign
from sidecar.work.output.service import OutputService

_MAKE = Script("make_link", Signing, grows=True)
_READ = Script[Signing | None]("read_links", Signing | None)
_REVOKE = Script("revoke_links", bool)


class Link(NamedTuple):
    token: Token
    created: int  # its run's
    revocations: int  # how many this sidecar had heard of before the check


class LinkService:
    def __init__(self, kernel: Kernel, output: OutputService, public_url: str | None) -> None:
        self._kernel = kernel
        self._output = output
        self._public_url = public_url
        self._open: dict[str, dict[asyncio.Timeout, Token]] = {}  # by run
        self._revocations = 0
        kernel.signals.on("links_revoked", self._on_revoked)

    async def make(self, run_id: str, ttl: float, receipt: str | None) -> dict[str, object]:
        if ttl > LONGEST_SECONDS:
            raise InvalidRequest("A link's 'ttl' must be at most 30d.")
        created = await self._output.created_of(run_id)
        await self._kernel.formats.require(NAME)
        args = {"id": run_id, "created": created, "ttl_ms": milliseconds(ttl), "secret": secrets.token_hex(32)}
        made = await self._kernel.scripts.call(_MAKE, args, receipt)
        path = f"/links/{sign(run_id, made.expires_at, made.secret)}"
        url = self._public_url and self._public_url + path
        return {"path": path, "url": url, "expires_at": format_time(made.expires_at)}

    async def revoke(self, run_id: str, receipt: str | None) -> bool:
        await self._output.created_of(run_id)  # a mistyped id must not pass for a revocation
        is_used = await self._kernel.formats.has_been_used(NAME)
        return is_used and await self._kernel.scripts.call(_REVOKE, {"id": run_id}, receipt)

    async def check(self, text: str) -> Link:
        token, revocations = Token.parse(text), self._revocations
        await self._kernel.gate.require_open()
        signing = await self._signing(token.run) if await self._kernel.formats.has_been_used(NAME) else None
        if not (signing and self._is_good(token, signing)):
            raise no_longer_good()
        return Link(token, signing.created, revocations)

    async def _signing(self, run_id: str) -> Signing | None:
        return await self._kernel.scripts.call(_READ, {"id": run_id})

    def _is_good(self, token: Token, signing: Signing) -> bool:
        return token.is_signed(signing.secret) and self._seconds_left(token) > 0

    def _seconds_left(self, token: Token) -> float:
        return token.expires_at / 1000 - self._kernel.now()

    @asynccontextmanager
    async def while_good(self, link: Link) -> AsyncIterator[None]:
        """Cuts the block short, with a refusal, when the link expires or is revoked."""
        run_id, deadline = link.token.run, asyncio.timeout(self._seconds_left(link.token))
        try:
            async with deadline:
                self._open.setdefault(run_id, {})[deadline] = link.token
                try:
                    if link.revocations != self._revocations:
                        await self.check(link.token.text)
                    yield
                finally:
                    del self._open[run_id][deadline]
                    if not self._open[run_id]:
                        del self._open[run_id]
        except TimeoutError:
            if not deadline.expired():
                raise
            raise no_longer_good() from None

    def _on_revoked(self, revoked: dict[str, str]) -> None:
        self._revocations += 1
        # A link that was made since has another secret, and the signal may be late.
        for deadline, token in self._open.get(revoked["run"], {}).items():
            if token.is_signed(revoked["secret"]):
                _end_now(deadline)

    async def on_tick(self, _: Tick) -> None:
        """For a revocation whose signal was lost."""
        await asyncio.gather(*map(self._check_again, list(self._open)))

    async def _check_again(self, run_id: str) -> None:
        earlier = dict(self._open.get(run_id, {}))
        with suppress(*OUTAGES):
            signing = await self._signing(run_id)
            for deadline, token in earlier.items():
                if deadline in self._open.get(run_id, ()) and not (signing and self._is_good(token, signing)):
                    _end_now(deadline)


def _end_now(deadline: asyncio.Timeout) -> None:
    if not deadline.expired():
        deadline.reschedule(0)
