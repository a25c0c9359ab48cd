"""What callers send about a side effect, and what they are told."""

import orjson
from msgspec import Raw, Struct

from sidecar.core.errors import NotFound, SidecarError
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.fields import Choice, Name, Timeout, Wait
from sidecar.core.formats.models import Model
from sidecar.core.formats.times import format_time


class AlreadyDone(SidecarError):
    code = "already_done"
    status = 409
    detail = "This has been done. Do not do it again; 'result' is what came of it."


class InProgress(SidecarError):
    code = "in_progress"
    status = 409
    detail = "Another caller is doing this. Pass 'wait' to get its result."


class OutcomeUnknown(SidecarError):
    code = "outcome_unknown"
    status = 409
    detail = (
        "The caller that was doing this fell silent, so it may or may not have happened. "
        "Find out, and pass 'retry': true to claim it again."
    )


class Claim(Model):
    ttl: Timeout = Timeout(15 * 60)
    """After this, the outcome counts as unknown. A late report still stands."""
    wait: Wait = Wait(0)
    """For a key that is in progress."""
    keep: Timeout = Timeout(30 * 86400)
    """How long a done or unknown key is remembered."""
    retry: bool = False
    """Claim it although its outcome is unknown."""
    delivery: Name | None = None
    """Its audit records then name that run and task, and an erasure finds its result."""


class Done(Model):
    token: Name
    result: Raw = NULL


class Release(Model):
    token: Name


class OpenState(Choice):
    UNKNOWN = "unknown"
    IN_PROGRESS = "in_progress"


class OnceState(Struct):
    key: str
    state: str
    agent: str | None = None
    claimed_at: int | None = None
    expires_at: int | None = None
    done_at: int | None = None
    result: str | None = None  # JSON

    def view(self) -> dict[str, object]:
        times = {"claimed_at": self.claimed_at, "expires_at": self.expires_at, "done_at": self.done_at}
        view: dict[str, object] = {"key": self.key, "state": self.state, "agent": self.agent}
        view |= {name: format_time(moment) for name, moment in times.items() if moment}
        return view if self.result is None else view | {"result": orjson.Fragment(self.result)}

    def refusal(self) -> SidecarError:
        if self.state == "absent":
            return NotFound("Nobody has claimed this key, or it has been released or kept as long as was asked.")
        errors = {"done": AlreadyDone, "in_progress": InProgress, "unknown": OutcomeUnknown}
        return errors[self.state](None, **self.view())
