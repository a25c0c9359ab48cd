"""One delivery: run the command, and turn how it ended into an ack or a nack."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Raw

from sidecar.cli.client import Refused
from sidecar.cli.output import Failure, json_line, shortened
from sidecar.cli.payloads import as_json
from sidecar.cli.worker.claim import Claim, Lost
from sidecar.cli.worker.launcher import Launcher
from sidecar.cli.worker.process import Process
from sidecar.cli.worker.shutdown import Shutdown
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.core.formats.names import shown

# The nack that costs no attempt and no time.
GIVE_BACK = {"outcome": "busy", "delay": 0}


class Recipe(NamedTuple):
    argv: Sequence[str]
    emit: str | None
    timeout: float


class Job:
    def __init__(
        self,
        recipe: Recipe,
        delivery: Raw,
        claim: Claim,
        shutdown: Shutdown,
        launcher: Launcher,
        show_stderr: Callable[[str], None],
    ) -> None:
        self._recipe = recipe
        self._delivery = delivery
        self._claim = claim
        self._shutdown = shutdown
        self._launcher = launcher
        self._show_stderr = show_stderr

    def run(self) -> str:
        """Returns what became of it, in words."""
        try:
            with self._claim.kept():
                return self._run_and_settle()
        except Lost:
            return "dropped: the delivery has been replaced, settled elsewhere or cancelled"
        except Failure as failure:
            return f"left unsettled, so it may run again: {failure.message}"

    def _run_and_settle(self) -> str:
        if self._shutdown.has_begun:
            return self._give_back()
        recipe, started = self._recipe, time.monotonic()
        try:
            process = Process(self._launcher, json_line(self._delivery), self._show_stderr)
        except OSError as error:
            # No fault of the event's, and the next one would fare no better.
            self._shutdown.begin(Failure(f"Cannot run {shown(recipe.argv[0])}: {error.strerror}."))
            return self._give_back()
        status = process.wait(
            lambda: self._claim.is_lost or self._shutdown.is_forced or time.monotonic() - started > recipe.timeout
        )

        if status is None:
            if self._claim.is_lost:
                raise Lost
            if self._shutdown.is_forced:
                return self._give_back()
            return self._nack(f"The command timed out after {describe_duration(recipe.timeout)}.", process)
        if status != 0:
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            return self._nack(f"The command {ending}.", process)
        if process.stdout_size > VALUE_BYTES:
            size = f"{process.stdout_size} bytes, and the limit is {VALUE_BYTES}"
            return self._nack(f"The command's stdout is too large: {size}.", process)
        try:
            self._settle("ack", self._ack_body(bytes(process.stdout)))
        except Refused as refusal:
            return self._nack(f"The command succeeded, but its ack was refused: {refusal.message}")
        return f"acked after {time.monotonic() - started:.2f}s"

    def _ack_body(self, stdout: bytes) -> dict[str, object]:
        result: Raw | str = stdout.decode(errors="replace")
        with suppress(ValueError):
            result = as_json(stdout)
        emit = self._recipe.emit
        return {"result": result, "emit": [{"type": emit, "data": result}]} if emit else {"result": result}

    def _nack(self, cause: str, process: Process | None = None) -> str:
        stderr = process.stderr_end.decode(errors="replace").strip() if process else ""
        self._settle("nack", {"error": f"{cause}\n{stderr}".strip()})
        last_line = shortened(stderr.rpartition("\n")[2], 200)
        return f"nacked: {cause} {last_line}".strip()

    def _give_back(self) -> str:
        self._settle("nack", GIVE_BACK)
        return "given back, at no cost in attempts"

    def _settle(self, verb: str, body: object) -> None:
        since = time.monotonic()
        self._claim.settle(verb, body, lambda: self._shutdown.is_out_of_patience(since))
