"""What happens in the demo, in order."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from sidecar.cli.demo.api import CONNECTION_ERRORS, call
from sidecar.cli.demo.cast import DemoError, Member, Report, kill
from sidecar.cli.demo.library import DOCUMENTS, QUESTION
from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.roles import CRITIC, PLANNER, RESEARCHER, ROLES
from sidecar.cli.demo.verdict import Evidence, Kill

_RUN = "demo"
# Whoever first gets this task is struck: the researcher itself, the critic's sidecar.
_STRUCK_ON = {RESEARCHER.name: "read-backoff", CRITIC.name: "check-length"}
# Sooner than the 10 s after which a dead sidecar's deliveries move on anyway.
_CRITIC_ACK_TIMEOUT = 4
_GIVE_UP_SECONDS = 60
_POLL_SECONDS = 0.05


class Story:
    def __init__(self, members: list[Member], narrator: Narrator) -> None:
        self._members = members
        self._narrator = narrator
        self._evidence = Evidence()
        self.reports: SimpleQueue[tuple[Member, Report]] = SimpleQueue()
        self._deadline = time.monotonic() + _GIVE_UP_SECONDS
        self._stranded: Member | None = None

    def play(self) -> Evidence:
        self._narrator.heading(f"A run answers a question from {len(DOCUMENTS)} documents: plan, read, check, edit")
        self._submit()
        if self._follow(self._has_ended) and self._stranded:
            self._ack_late(self._stranded)
        self._follow(self._trail_is_whole)
        self._evidence.run = self._ask("GET", f"/v1/runs/{_RUN}")
        self._evidence.verification = self._ask("GET", "/v1/audit/verify")
        self._evidence.subscriptions = self._ask("GET", "/v1/subscriptions")["subscriptions"]
        return self._evidence

    def set_up(self) -> None:
        for member in self._members:
            if not self._follow(member.is_ready):
                raise DemoError(f"The sidecar of {member.name} was not ready in {_GIVE_UP_SECONDS} s.")
        for role in ROLES.values():
            settings = {"ack_timeout": _CRITIC_ACK_TIMEOUT} if role is CRITIC else {}
            self._ask("PATCH", f"/v1/subscriptions/{role.name}", settings)
        for member in self._members:
            member.start_agent(_STRUCK_ON.get(member.role.name, ""), self.reports)
            where = f"is process {member.agent.pid}; its sidecar, {member.sidecar.pid}, is on port {member.port}"
            self._narrator.step(member.name, where)

    def _submit(self) -> None:
        run = {
            "id": _RUN,
            "input": {"question": QUESTION, "documents": DOCUMENTS},
            "tasks": {"plan": {"to": PLANNER.name}},
        }
        self._ask("POST", "/v1/runs", run)
        self._narrator.step("demo", f'submits a run with one task, plan: "{QUESTION}"')
        self._evidence.repeat_was_duplicate = self._exchange("POST", "/v1/runs", run)[0] == 200
        fate = "it is the same run" if self._evidence.repeat_was_duplicate else "A SECOND RUN STARTS"
        self._narrator.step("demo", f"submits it again: {fate}", "yellow")

    def _has_ended(self) -> bool:
        """The run has, and every agent's report of it is in."""
        run = self._ask("GET", f"/v1/runs/{_RUN}")
        return bool(run["state"] != "running" and len(self._evidence.acks) >= run["counts"].get("done", 0))

    def _trail_is_whole(self) -> bool:
        self._evidence.trail = self._ask("GET", f"/v1/audit?run={_RUN}&limit=500")["records"]
        return any(map(self._evidence.recorded, ("run.done", "run.failed")))

    def _follow(self, until: Callable[[], bool]) -> bool:
        """Narrate and act on the agents' reports. False if time ran out."""
        while not until():
            if time.monotonic() > self._deadline:
                return False
            with suppress(Empty):
                member, report = self.reports.get(timeout=_POLL_SECONDS)
                react = {"holding": self._strike, "finished": self._finished, "refused": self._refused}[report["what"]]
                react(member, report)
        return True

    def _finished(self, member: Member, report: Report) -> None:
        self._evidence.acks.append(report["task"])
        if (attempt := report["attempt"]) > 1:
            self._tell(member, report, f"taken over (attempt {attempt}), {report['summary']}", "bold green")
        else:
            self._tell(member, report, report["summary"])

    def _refused(self, member: Member, report: Report) -> None:
        if member is self._stranded and report["code"] == "delivery_lost":
            self._evidence.late_ack_was_refused = True
        self._tell(member, report, f"acks too late, and is refused: {report['status']} {report['code']}", "yellow")

    def _tell(self, member: Member, report: Report, what: str, style: str = "") -> None:
        self._narrator.step(member.name, f"{report['task']:<18}{what}", style)

    def _strike(self, member: Member, report: Report) -> None:
        task = report["task"]
        was_held = any(it["id"] == report["delivery"] for it in self._ask("GET", "/v1/deliveries")["deliveries"])
        target, process = ("agent", member.agent) if member.role is RESEARCHER else ("sidecar", member.sidecar)
        self._evidence.kills.append(Kill(target, member.name, task, was_held, kill(process)))
        victim = member.name if target == "agent" else f"the sidecar of {member.name}"
        self._narrator.step("demo", f"kill -9 {process.pid}: {victim}, while it holds {task}", "bold red")
        if target == "sidecar":
            self._stranded = member
            member.start_sidecar()
            self._narrator.step("demo", f"restarts that sidecar; the claim runs out within {_CRITIC_ACK_TIMEOUT} s")

    def _ack_late(self, member: Member) -> None:
        """The agent that lost its sidecar still has its result, and now tries to hand it in."""
        acks = len(self._evidence.acks)
        self._follow(member.is_ready)
        member.let_agent_go_on()
        self._follow(lambda: self._evidence.late_ack_was_refused or len(self._evidence.acks) > acks)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        return self._exchange(method, path, body)[1]

    def _exchange(self, method: str, path: str, body: object) -> tuple[int, Any]:
        """Through the planner's sidecar, which nothing happens to. Every call here is safe to repeat."""
        while True:
            try:
                status, reply = call(self._members[0].port, method, path, body)
            except CONNECTION_ERRORS as error:
                raise DemoError(f"{method} {path} failed: {error}") from error
            if status < 300:
                return status, reply
            if status != 503 or time.monotonic() > self._deadline:
                raise DemoError(f"{method} {path} answered {status}: {reply['detail']}")
            time.sleep(_POLL_SECONDS)
