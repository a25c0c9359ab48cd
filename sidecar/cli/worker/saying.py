"""`sidecar work --output`: says a command's stdout as its delivery's output, while the command prints it."""

import codecs
import secrets
import threading
import time
from collections.abc import Callable

from msgspec import Raw

from sidecar.cli.client import Client, Outage, Refused, segment
from sidecar.cli.output import Failure
from sidecar.cli.worker.claim import Claim

# Within a body's limit, even if JSON escapes every character.
_CHARACTERS_AT_ONCE = 32 * 1024
# What is printed meanwhile goes in one call.
_JOIN_SECONDS = 0.05
_PAUSE_SECONDS = 0.25


class Saying:
    def __init__(self, client: Client, claim: Claim, complain: Callable[[str], None]) -> None:
        self._client = client
        self._claim = claim
        self._complain = complain
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text = ""
        self._said, self._said_under = 0, claim.id
        self._should_give_up: Callable[[], bool] | None = None  # once the command has ended
        self._changed = threading.Event()
        # Its own thread, so that a slow sidecar holds up neither the command nor its timeout.
        self._thread = threading.Thread(target=self._run, daemon=True)

    def write(self, chunk: bytes) -> None:
        self._text += self._decoder.decode(chunk)
        self._changed.set()
        if not self._thread.ident:
            self._thread.start()

    def finish(self, should_give_up: Callable[[], bool]) -> None:
        """Returns once all is said, which must be before the delivery is settled."""
        if self._thread.ident:
            self._text += self._decoder.decode(b"", final=True)
            self._should_give_up = should_give_up
            self._changed.set()
            self._thread.join()

    def _run(self) -> None:
        try:
            while not self._claim.loss:
                self._changed.clear()
                has_ended = self._should_give_up is not None
                if self._said_under != self._claim.id:
                    self._said, self._said_under = 0, self._claim.id  # a lapsed claim's output has been reset
                if text := self._text[self._said : self._said + _CHARACTERS_AT_ONCE]:
                    self._say(text)
                    time.sleep(0 if self._should_give_up else _JOIN_SECONDS)
                elif has_ended:
                    return
                else:
                    self._changed.wait()
        except Failure as failure:
            self._complain(f"(its stdout is not said as output: {failure.message})")

    def _say(self, text: str) -> None:
        path, key = f"/v1/deliveries/{segment(self._said_under)}/output", secrets.token_hex(16)
        while not self._claim.loss and self._said_under == self._claim.id:
            try:
                self._client.call("POST", path, {"text": text}, into=Raw, key=key)
                self._said += len(text)
                return
            except Refused as refusal:
                # While the command runs, the claim may yet be revived or replaced.
                if refusal.code != "delivery_lost" or self._should_give_up:
                    raise
            except Outage:
                if self._should_give_up and self._should_give_up():
                    raise
            time.sleep(_PAUSE_SECONDS)
