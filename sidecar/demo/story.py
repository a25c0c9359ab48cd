"""What happens in the demo, in order."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from sidecar.demo.api import CONNECTION_ERRORS, call
from sidecar.demo.cast import DemoError, Member, Report, kill
from sidecar.demo.narration import Narrator
from sidecar.demo.pipeline import COUNTER, READER, STAGES, TEXTS, WRITER
from sidecar.demo.verdict import Evidence, Kill

# Whoever first gets this text in this stage is struck: the counter itself, the writer's sidecar.
_STRUCK_ON = {COUNTER.name: "dickens", WRITER.name: "lincoln"}
_REPEATED = "hamlet"
# Sooner than the 10 s after which a dead sidecar's deliveries move on anyway.
_ACK_TIMEOUT = 5
_GIVE_UP_SECONDS = 60
_POLL_SECONDS = 0.05


class Story:
    def __init__(self, members: list[Member], narrator: Narrator) -> None:
        self._members = members
        self._narrator = narrator
        self._evidence = Evidence()
        self._reports: SimpleQueue[tuple[Member, Report]] = SimpleQueue()
        self._deadline = time.monotonic() + _GIVE_UP_SECONDS
        self._stranded: Member | None = None

    def play(self) -> Evidence:
        self._set_up()
        self._narrator.heading(f"{len(TEXTS)} texts go through reader -> counter -> writer")
        self._submit()
        evidence = self._evidence
        if self._follow(lambda: len(set(evidence.acks)) == len(TEXTS) * len(STAGES)) and self._stranded:
            self._ack_late(self._stranded)
        evidence.events = self._ask("GET", "/v1/events")["events"]
        evidence.subscriptions = self._ask("GET", "/v1/subscriptions")["subscriptions"]
        return evidence

    def _set_up(self) -> None:
        for member in self._members:
            if not self._follow(member.is_ready):
                raise DemoError(f"The sidecar of {member.name} was not ready in {_GIVE_UP_SECONDS} s.")
        for stage in STAGES.values():
            self._ask("PUT", f"/v1/subscriptions/{stage.name}", {"types": [stage.takes], "ack_timeout": _ACK_TIMEOUT})
        for member in self._members:
            member.start_agent(_STRUCK_ON.get(member.stage.name, ""), self._reports)
            where = f"is process {member.agent.pid}; its sidecar, {member.sidecar.pid}, is on port {member.port}"
            self._narrator.step(member.name, where)

    def _submit(self) -> None:
        def publish(item: str) -> Any:
            event = {"type": READER.takes, "id": item, "subject": item, "data": {"value": TEXTS[item].body}}
            return self._ask("POST", "/v1/events", event)

        for item, text in TEXTS.items():
            publish(item)
            self._narrator.step("demo", f'{item:<9}"{text.body}"')
        self._evidence.repeat_was_duplicate = publish(_REPEATED)["duplicate"]
        fate = "suppressed as a duplicate" if self._evidence.repeat_was_duplicate else "ACCEPTED"
        self._narrator.step("demo", f"{_REPEATED:<9}published a second time: {fate}", "yellow")

    def _follow(self, until: Callable[[], bool]) -> bool:
        """Narrate and act on the agents' reports. False if time ran out."""
        while not until():
            if time.monotonic() > self._deadline:
                return False
            with suppress(Empty):
                member, report = self._reports.get(timeout=_POLL_SECONDS)
                react = {"holding": self._strike, "finished": self._finished, "refused": self._refused}[report["what"]]
                react(member, report)
        return True

    def _finished(self, member: Member, report: Report) -> None:
        item, value, attempt = report["item"], report["value"], report["attempt"]
        self._evidence.acks.append((member.stage.name, item))
        outcome = {
            READER: f"split into {len(value)} words",
            COUNTER: f"counted {len(value)} different words",
            WRITER: f"done: {value}",
        }[member.stage]
        if attempt > 1:
            self._narrator.step(member.name, f"{item:<9}taken over (attempt {attempt}), {outcome}", "bold green")
        else:
            self._narrator.step(member.name, f"{item:<9}{outcome}", "green" if member.stage is WRITER else "")

    def _refused(self, member: Member, report: Report) -> None:
        if member is self._stranded and report["code"] == "delivery_lost":
            self._evidence.late_ack_was_refused = True
        what = f"{report['item']:<9}acks too late, and is refused: {report['status']} {report['code']}"
        self._narrator.step(member.name, what, "yellow")

    def _strike(self, member: Member, report: Report) -> None:
        item = report["item"]
        was_held = any(it["id"] == report["delivery"] for it in self._ask("GET", "/v1/deliveries")["deliveries"])
        target, process = ("agent", member.agent) if member.stage is COUNTER else ("sidecar", member.sidecar)
        self._evidence.kills.append(Kill(target, member.name, member.stage.name, item, was_held, kill(process)))
        victim = member.name if target == "agent" else f"the sidecar of {member.name}"
        self._narrator.step("demo", f"kill -9 {process.pid}: {victim}, while it holds {item}", "bold red")
        if target == "sidecar":
            self._stranded = member
            member.start_sidecar()
            self._narrator.step("demo", f"restarts that sidecar; the claim on {item} runs out within {_ACK_TIMEOUT} s")

    def _ack_late(self, member: Member) -> None:
        """The agent that lost its sidecar still has its result, and now tries to hand it in."""
        acks = len(self._evidence.acks)
        self._follow(member.is_ready)
        member.let_agent_go_on()
        self._follow(lambda: self._evidence.late_ack_was_refused or len(self._evidence.acks) > acks)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        """Through the reader's sidecar, which nothing happens to. Every call here is safe to repeat."""
        while True:
            try:
                status, reply = call(self._members[0].port, method, path, body)
            except CONNECTION_ERRORS as error:
                raise DemoError(f"{method} {path} failed: {error}") from error
            if status < 300:
                return reply
            if status != 503 or time.monotonic() > self._deadline:
                raise DemoError(f"{method} {path} answered {status}: {reply['detail']}")
            time.sleep(_POLL_SECONDS)
