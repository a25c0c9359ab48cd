"""A recovery run in this process, straight on the backends and without listeners."""

import asyncio
import logging
import time

from sidecar.cli.hosting import one_line_errors, read_settings
from sidecar.cli.output import Failure
from sidecar.core.errors import BackendUnavailable, SidecarError
from sidecar.daemon import Daemon
from sidecar.ops.recovery.models import Report
from sidecar.ops.recovery.service import RecoveryService

_CONNECT_SECONDS = 5.0
_PAUSE_SECONDS = 0.1


class DirectRecovery:
    def __init__(self) -> None:
        with one_line_errors():
            self._settings = read_settings(default_agent="recover")
        self.namespace = self._settings.namespace
        # The links would log each connection, and the report or the error says all that matters.
        logging.disable(logging.WARNING)

    def run(self, apply: bool) -> Report:
        """Connects anew each time, since a person may think for long between the preview and the answer."""
        outcome = asyncio.run(self._connect_and_run(apply))
        if isinstance(outcome, SidecarError):
            raise Failure(outcome.detail)
        return outcome

    async def _connect_and_run(self, apply: bool) -> Report | SidecarError:
        """Returns an error rather than raise it through the kernel's task group, which would wrap it."""
        with one_line_errors():
            daemon = Daemon(self._settings)
        deadline = time.monotonic() + _CONNECT_SECONDS
        async with daemon.kernel.connected():
            while True:
                try:
                    return await daemon.services[RecoveryService].run(apply=apply)
                except SidecarError as error:
                    if not isinstance(error, BackendUnavailable) or time.monotonic() >= deadline:
                        return error
                await asyncio.sleep(_PAUSE_SECONDS)
