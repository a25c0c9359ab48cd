"""Holding something in Redis for as long as a connection or a child process lasts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from sidecar.core.tasks.background import Background, outlast_outages

# What is kept lapses this long after its last renewal, so that it is free within 15 s of its keeper's death.
HOLD_SECONDS = 9.0
_RENEW_SECONDS = 2.0

Step = Callable[[], Awaitable[object]]


@asynccontextmanager
async def keep(background: Background, renew: Step, release: Step) -> AsyncIterator[None]:
    async def renew_forever() -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            await outlast_outages(renew)

    renewing = background.errand(renew_forever())
    try:
        yield
    finally:
        renewing.cancel()
        # In the background, because the usual way out of this block is cancellation.
        background.errand(outlast_outages(release))
