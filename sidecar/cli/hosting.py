"""What the commands that run a daemon in this process share."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
import uvloop

import sidecar.ops.traces.lean_redis  # noqa: F401 (before anything imports redis)
from sidecar.api.http.listeners import ListenError
from sidecar.core.logs import configure_logging
from sidecar.core.settings import Settings, SettingsError, load_settings
from sidecar.daemon import Daemon
from sidecar.features import TABLES

log = logging.getLogger(__name__)


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (SettingsError, ListenError) as error:
        raise click.ClickException(str(error)) from None


def read_settings(default_agent: str | None = None) -> Settings:
    """Also sets up logging, since the settings say how."""
    warnings: list[str] = []
    settings = load_settings(os.environ, TABLES, warnings.append)
    settings = settings.model_copy(update={"agent": settings.agent or default_agent})
    configure_logging(settings.log_level, settings.log_format, agent=settings.agent or "", namespace=settings.namespace)
    for warning in warnings:
        log.warning(warning)
    return settings


def run_daemon(daemon: Daemon, ports_to_try: int = 1, on_listening: Callable[[], None] = lambda: None) -> None:
    uvloop.run(_run_until_signalled(daemon, ports_to_try, on_listening))


async def _run_until_signalled(daemon: Daemon, ports_to_try: int, on_listening: Callable[[], None]) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    async with daemon.running(ports_to_try):
        on_listening()
        await signals.get()
        async with asyncio.TaskGroup() as group:
            # A second signal cuts the drain short.
            endings = [group.create_task(daemon.drain()), group.create_task(signals.get())]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            for ending in endings:
                ending.cancel()
