"""One delivery: run the command, and turn how it ended into an ack or a nack."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec import Raw

from sidecar.cli.client import Refused
from sidecar.cli.output import Failure, json_line, shortened
from sidecar.cli.payloads import as_json
from sidecar.cli.worker.claim import Claim, Lost
from sidecar.cli.worker.launcher import Launcher
from sidecar.cli.worker.process import TERM_SECONDS, Process
from sidecar.cli.worker.saying import Saying
from sidecar.cli.worker.shutdown import Shutdown
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.limits import REQUEST_BYTES, VALUE_BYTES
from sidecar.core.formats.names import shown

# The nack that costs no attempt and no time.
GIVE_BACK = {"outcome": "busy", "delay": 0}

# How a shell reports that its command was ended by a signal.
_SIGNAL_STATUSES = range(129, 160)
# Between SIGTERM and SIGKILL, so that a command is gone within a second of a cancel.
_CANCEL_TERM_SECONDS = 0.4
# For a command that has suspended or settled its delivery to exit by itself.
_EXIT_SECONDS = 5.0
_ENDINGS = {
    "suspended": "suspended until its step ends",
    "acked": "already acked, by the command or from outside",
    "nacked": "already nacked, by the command or from outside",
    "dead": "already a dead letter",
}


class Recipe(NamedTuple):
    argv: Sequence[str]
    emit: str | None
    timeout: float
    prints_ack: bool
    providers: Sequence[str]
    has_output: bool


class Job:
    def __init__(
        self,
        recipe: Recipe,
        delivery: Raw,
        variables: Mapping[str, str],
        claim: Claim,
        shutdown: Shutdown,
        launcher: Launcher,
        show_stderr: Callable[[str], None],
        saying: Saying | None,
    ) -> None:
        self._recipe = recipe
        self._delivery = delivery
        self._variables = variables
        self._claim = claim
        self._first_id = claim.id
        self._shutdown = shutdown
        self._launcher = launcher
        self._show_stderr = show_stderr
        self._saying = saying
        self._was_stopped = False

    def run(self) -> str:
        """Returns what became of it, in words."""
        try:
            with self._claim.kept():
                return self._run_and_settle()
        except Lost:
            if not (ending := self._claim.loss and _ENDINGS.get(self._claim.loss.reason or "")):
                return "dropped: the delivery has been replaced, settled elsewhere or cancelled"
            return f"{ending}; the command did not exit, and was dropped" if self._was_stopped else ending
        except Failure as failure:
            return f"left unsettled, so it may run again: {failure.message}"

    def _run_and_settle(self) -> str:
        if self._shutdown.has_begun:
            return self._give_back()
        recipe, started = self._recipe, time.monotonic()
        most_bytes = REQUEST_BYTES if recipe.prints_ack else VALUE_BYTES
        stdin, on_stdout = json_line(self._delivery), self._saying.write if self._saying else None
        try:
            process = Process(self._launcher, stdin, self._variables, most_bytes, self._show_stderr, on_stdout)
        except OSError as error:
            # No fault of the event's, and the next one would fare no better.
            self._shutdown.begin(Failure(f"Cannot run {shown(recipe.argv[0])}: {error.strerror}."))
            return self._give_back()
        status = process.wait(lambda: self._time_to_stop(started))
        self._was_stopped = status is None
        if self._saying:
            self._saying.finish(partial(self._shutdown.is_out_of_patience, time.monotonic()))

        if (loss := self._claim.loss) and (loss.reason or status is None):
            raise Lost
        if status is None:
            if self._shutdown.is_forced:
                return self._give_back()
            cause = f"The command timed out after {describe_duration(recipe.timeout)}."
            return self._nack(cause, process, is_crash=True)
        if status != 0:
            if self._claim.id != self._first_id:
                return self._give_back()  # its steps and model calls have been refused since the claim lapsed
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            return self._nack(f"The command {ending}.", process, is_crash=status < 0 or status in _SIGNAL_STATUSES)
        if process.stdout_size > most_bytes:
            size = f"{process.stdout_size} bytes, and the limit is {most_bytes}"
            return self._nack(f"The command's stdout is too large: {size}.", process)
        try:
            body = _as_ack(bytes(process.stdout)) if recipe.prints_ack else self._as_result(bytes(process.stdout))
        except ValueError as error:
            return self._nack(f"With --ack, the command's stdout must be one JSON object: {error}.", process)
        try:
            self._settle("ack", body)
        except Refused as refusal:
            return self._nack(f"The command succeeded, but its ack was refused: {refusal.message}")
        return f"acked after {time.monotonic() - started:.2f}s"

    def _time_to_stop(self, started: float) -> float | None:
        """How long the command has between SIGTERM and SIGKILL; None while it may run on."""
        loss, now = self._claim.loss, time.monotonic()
        if loss and not loss.reason:
            return _CANCEL_TERM_SECONDS
        is_lingering = loss and now - loss.at > _EXIT_SECONDS
        is_over = is_lingering or self._shutdown.is_forced or now - started > self._recipe.timeout
        return TERM_SECONDS if is_over else None

    def _as_result(self, stdout: bytes) -> dict[str, object]:
        result: Raw | str = stdout.decode(errors="replace")
        with suppress(ValueError):
            result = as_json(stdout)
        emit = self._recipe.emit
        return {"result": result, "emit": [{"type": emit, "data": result}]} if emit else {"result": result}

    def _nack(self, cause: str, process: Process | None = None, is_crash: bool = False) -> str:
        stderr = process.stderr_end.decode(errors="replace").strip() if process else ""
        body = {"error": f"{cause}\n{stderr}".strip()}
        # Whatever stops the worker may have signalled the command too, which may then exit with any status.
        forget = {"forget": "none"} if is_crash or self._shutdown.has_begun else {}
        try:
            self._settle("nack", body | forget)
        except Refused as refusal:
            if not (forget and refusal.code == "invalid_request"):
                raise
            self._settle("nack", body)  # an older sidecar has no `forget`
        last_line = shortened(stderr.rpartition("\n")[2], 200)
        return f"nacked: {cause} {last_line}".strip()

    def _give_back(self) -> str:
        self._settle("nack", GIVE_BACK)
        return "given back, at no cost in attempts"

    def _settle(self, verb: str, body: object) -> None:
        since = time.monotonic()
        catch_up = self._saying.catch_up if self._saying and verb == "ack" else None
        self._claim.settle(verb, body, lambda: self._shutdown.is_out_of_patience(since), catch_up)


def _as_ack(stdout: bytes) -> Raw:
    if not stdout.strip():
        raise ValueError("it is empty, and a plain ack is {}")
    body = as_json(stdout)
    if not bytes(body).startswith(b"{"):
        raise ValueError(f"it is {shortened(bytes(body).decode(), 60)}")
    return body
