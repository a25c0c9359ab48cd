"""Announces that Redis has lost writes. `lua/lib/terms.lua` is what notices."""

import logging

from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts

log = logging.getLogger(__name__)

_ANNOUNCE = Script("announce_rollbacks", list[dict[str, str | int]])


class Rollbacks:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def announce(self, _: str = "") -> None:
        result = await self._scripts.submit(_ANNOUNCE)
        # Before the event is relayed, which may fail and be finished by another sidecar.
        for rollback in _ANNOUNCE.decoder.decode(result.value) if result.ran else ():
            log.warning("Redis has lost writes that it had acknowledged, so work may be done again", extra=rollback)
        await self._scripts.finish(_ANNOUNCE, result)
