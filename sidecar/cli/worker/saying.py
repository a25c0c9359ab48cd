"""`sidecar work --output`: says a command's stdout as its delivery's output, while the command prints it."""

import codecs
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client, Outage, Refused, segment
from sidecar.cli.output import Failure
from sidecar.cli.worker.claim import Claim
from sidecar.core.formats.limits import BATCH_ITEMS

# Within a body's limit, even if JSON escapes every character.
_CHARACTERS_AT_ONCE = 32 * 1024
# What is printed meanwhile goes in one call.
_JOIN_SECONDS = 0.05
_PAUSE_SECONDS = 0.25


class _Event(Struct):
    run: str | None = None
    task: object = None


class _Delivery(Struct):
    event: _Event
    fence: int
    steps: dict[str, Raw] = {}


class _Item(Struct):
    kind: str
    run: str
    task: str | None = None
    dispatch: str | None = None
    text: str = ""


class _Page(Struct):
    output: list[_Item]
    cursor: str


class Saying:
    def __init__(self, client: Client, delivery: Raw, claim: Claim, complain: Callable[[str], None]) -> None:
        self._client = client
        self._delivery = delivery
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

    def catch_up(self) -> None:
        """After `finish`. A claim that is replaced before its ack has its output reset, so all is said again."""
        if self._thread.ident and self._said_under != self._claim.id:
            self._run()

    def _standing_text(self) -> str:
        """What the task said before it suspended. Its command runs from the top, and is likely to print that again."""
        it = msgspec.json.decode(self._delivery, type=_Delivery)
        if not (it.steps and it.event.run and it.event.task):
            return ""
        path = f"/v1/runs/{segment(it.event.run)}/output"
        query: dict[str, object] = {"limit": BATCH_ITEMS}
        texts: dict[str | None, list[str]] = {}
        with suppress(Failure):  # to say a text twice is better than to lose it
            while (page := self._client.call("GET", path, into=_Page, query=query)).output:
                query["after"] = page.cursor
                for item in page.output:
                    if item.kind == "reset":
                        texts.pop(item.dispatch, None)
                    elif (item.run, item.task) == (it.event.run, it.event.task) and item.dispatch != str(it.fence):
                        texts.setdefault(item.dispatch, []).append(item.text)
            return "".join(map("".join, texts.values()))
        return ""

    def _run(self) -> None:
        standing = self._standing_text()
        try:
            while not self._claim.loss:
                self._changed.clear()
                has_ended = self._should_give_up is not None
                if self._said_under != self._claim.id:
                    self._said, self._said_under = 0, self._claim.id  # a lapsed claim's output has been reset
                printed = self._text
                if not self._said and printed.startswith(standing):
                    self._said = len(standing)
                if not (self._said or has_ended) and standing.startswith(printed):
                    self._changed.wait()  # for whether it is the same
                elif text := printed[self._said : self._said + _CHARACTERS_AT_ONCE]:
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
