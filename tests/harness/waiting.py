import asyncio
import inspect
import time


async def eventually(condition, timeout=25, interval=0.03):
    """The first true result of `condition`, which may be a coroutine function.

    The usual wait is below the 30 s after which a lease or a dead sidecar would go by itself.
    """
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(interval)
