"""Holding something in Redis for as long as a connection or a child process lasts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from sidecar.core import timing
from sidecar.core.tasks.background import Background, outlast_outages

Step = Callable[[], Awaitable[object]]


@asynccontextmanager
async def keep(background: Background, renew: Step, release: Step) -> AsyncIterator[None]:
    async def renew_forever() -> None:
        while True:
            await asyncio.sleep(timing.HOLD_RENEW_SECONDS)
            await outlast_outages(renew)

    renewing = background.errand(renew_forever())
    try:
        yield
    finally:
        renewing.cancel()
        # In the background, because the usual way out of this block is cancellation.
        background.errand(outlast_outages(release))
