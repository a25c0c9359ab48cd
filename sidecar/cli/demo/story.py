"""What happens in the demo, in order."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty
from typing import Any

from sidecar.cli.demo.api import CONNECTION_ERRORS, call
from sidecar.cli.demo.cast import Cast, DemoError, Member, Report, kill
from sidecar.cli.demo.encore import Encore
from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.roles import PLANNER, RESEARCHER, WRITER
from sidecar.cli.demo.script import QUESTION, SUBJECTS
from sidecar.cli.demo.verdict import Check, Evidence, Kill, Pause, Wipe, judge

_RUN = "demo"
# After this call of each task, its agent waits: the researcher to be killed, the writer for Redis to be wiped.
_HOLD_AFTER = {SUBJECTS[1]: 2, "report": 1}
# The first leaves room for all but the report's worst case.
_CAP, _RAISED_CAP = 0.01, 0.05
_PAUSED_SECONDS = 1.5
_GIVE_UP_SECONDS = 120
_POLL_SECONDS = 0.05


class Story:
    further = "docs/tutorial.md builds an application like this one, in fifteen minutes."

    def __init__(self, cast: Cast, narrator: Narrator) -> None:
        self._cast = cast
        self._narrator = narrator
        self._evidence = Evidence()
        self._deadline = time.monotonic() + _GIVE_UP_SECONDS

    def set_up(self) -> None:
        self._await_sidecars()
        for member in self._cast.members:
            self._ask("PATCH", f"/v1/subscriptions/{member.role.name}", {}, member)
            member.start_agent(self._cast.reports)

    def play(self) -> Evidence:
        evidence = self._evidence
        self._submit(_CAP, hold_after=_HOLD_AFTER)
        self._follow(self._has_ended)
        self._follow(self._trail_is_whole)
        self._note_run()
        evidence.verification = self._ask("GET", "/v1/audit/verify")
        evidence.subscriptions = self._ask("GET", "/v1/subscriptions")["subscriptions"]
        return evidence

    def judge(self) -> list[Check]:
        return judge(self._evidence)

    def encore(self) -> Encore:
        return Encore(self._cast)

    def _submit(self, cap: float, **given: object) -> None:
        self._narrator.heading(f'A run with a cap of ${cap} asks: "{QUESTION}"')
        tasks = {"plan": {"to": PLANNER.name}}
        self._ask(
            "POST", "/v1/runs", {"id": _RUN, "input": {"question": QUESTION, **given}, "max_cost": cap, "tasks": tasks}
        )

    def _note_run(self) -> None:
        self._evidence.run = self._run()
        self._evidence.output = self._ask("GET", f"/v1/runs/{_RUN}/output?limit=500")["output"]
        self._evidence.served = list(self._cast.model.calls)

    def _has_ended(self) -> bool:
        """The run has, and every agent's report of it is in."""
        run = self._run()
        return bool(run["state"] != "running" and len(self._evidence.acks) >= run["counts"].get("done", 0))

    def _trail_is_whole(self) -> bool:
        self._evidence.trail = self._ask("GET", f"/v1/audit?run={_RUN}&limit=500")["records"]
        return any(map(self._evidence.recorded, ("run.done", "run.failed")))

    def _follow(self, until: Callable[[], bool], poll_seconds: float = _POLL_SECONDS) -> None:
        """Narrate and act on the agents' reports, until then or until time runs out."""
        reactions = {
            "called": self._called,
            "holding": self._holding,
            "refused": self._refused,
            "finished": self._finished,
        }
        while not until() and time.monotonic() < self._deadline:
            with suppress(Empty):
                member, report = self._cast.reports.get(timeout=poll_seconds)
                reactions[report["what"]](member, report)

    def _called(self, member: Member, report: Report) -> None:
        if report["was_replayed"]:
            self._evidence.replays.append(report["task"])
            self._tell(member, report, f"model call {report['number']} is replayed, at no cost", "bold green")
        elif report["task"] in _HOLD_AFTER:  # the others' calls would only crowd the screen
            self._tell(member, report, f"model call {report['number']}")

    def _finished(self, member: Member, report: Report) -> None:
        self._evidence.acks.append(report["task"])
        self._tell(member, report, report["summary"])

    def _refused(self, member: Member, report: Report) -> None:
        self._tell(member, report, f"is refused: {report['code']}", "yellow")
        if report["code"] == "cost_cap_reached":
            self._raise_cap()

    def _holding(self, member: Member, report: Report) -> None:
        """Each fault comes once, also if a call that should have been replayed was made again."""
        if member.role is RESEARCHER and not self._evidence.kill:
            self._kill_agent(member, report)
            return
        if member.role is WRITER and not self._evidence.wipe:
            self._wipe_redis()
        member.let_agent_go_on()

    def _kill_agent(self, member: Member, report: Report) -> None:
        was_held = any(it["id"] == report["delivery"] for it in self._ask("GET", "/v1/deliveries")["deliveries"])
        self._evidence.kill = Kill(member.name, report["task"], report["number"], was_held, kill(member.agent))
        self._narrator.step("demo", f"kill -9 {member.agent.pid}: {member.name}, in the middle of its loop", "bold red")

    def _wipe_redis(self) -> None:
        before = self._run()
        self._narrator.step("demo", f"kill -9 {self._cast.redis.pid}: Redis, and deletes its files", "bold red")
        self._cast.wipe_redis()
        self._await_sidecars()
        after = self._run()
        self._evidence.wipe = Wipe(before, after)
        found = f"{after['counts']['done']} tasks done, ${after['usage']['usd']:.4f} spent"
        self._narrator.step("demo", f"an empty Redis is rebuilt from the journal in NATS: {found}", "bold green")

    def _raise_cap(self) -> None:
        run, calls = self._run(), len(self._cast.model.calls)
        why = f"${run['usage']['usd']:.4f} is spent, and the next call could pass ${run['max_cost']}"
        self._narrator.step("demo", f"the run is paused: {why}", "yellow")
        time.sleep(_PAUSED_SECONDS)
        self._evidence.pause = Pause(self._run(), len(self._cast.model.calls) - calls)
        self._ask("PATCH", f"/v1/runs/{_RUN}", {"max_cost": _RAISED_CAP})
        self._narrator.step("demo", f"raises the cap to ${_RAISED_CAP}", "bold green")

    def _tell(self, member: Member, report: Report, what: str, style: str = "") -> None:
        self._narrator.step(member.name, f"{report['task']:<13}{what}", style)

    def _await_sidecars(self) -> None:
        for member in self._cast.members:
            while not member.is_ready():
                if time.monotonic() > self._deadline:
                    raise DemoError(f"The sidecar of {member.name} was not ready in {_GIVE_UP_SECONDS} s.")
                time.sleep(_POLL_SECONDS)

    def _run(self) -> Any:
        return self._ask("GET", f"/v1/runs/{_RUN}")

    def _ask(self, method: str, path: str, body: object = None, member: Member | None = None) -> Any:
        """Through the planner's sidecar, unless another's is named. Every call here is safe to repeat."""
        while True:
            try:
                status, reply = call((member or self._cast.members[0]).port, method, path, body)
            except CONNECTION_ERRORS as error:
                raise DemoError(f"{method} {path} failed: {error}") from error
            if status < 300:
                return reply
            if status != 503 or time.monotonic() > self._deadline:
                raise DemoError(f"{method} {path} answered {status}: {reply['detail']}")
            time.sleep(_POLL_SECONDS)
