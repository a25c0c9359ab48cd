"""What callers send about state, and what the scripts answer."""

import re
from typing import Annotated

import orjson
from msgspec import Meta, Struct

from sidecar.api.policy.rights import Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Choice, Duration, Timeout
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import shown
from sidecar.core.formats.times import format_time

SPACES = Right("spaces", allows="Writing and reading those")
READ_SPACES = Right("read_spaces", implied_by=SPACES, allows="Only reading those")

GLOBAL_SPACES = "global_spaces"  # the feature

LARGEST_EXACT = 2**53 - 1
# What the patches of one transaction may add up to, as in `state_part.lua`.
PATCHED_BYTES = 2 * VALUE_BYTES

# An operation, a field, and the operand as JSON; for `add` and `remove`, a list of JSON.
Step = tuple[str, str, str | list[str]]

_POSITION = re.compile(r"([0-9]{1,15})(?:-([0-9]{1,16}))?")
_PUSH_STALENESS = 15


class RevisionMismatch(SidecarError):
    """The key is at another `revision` than `if_revision`."""

    code = "revision_mismatch"
    status = 412


class PatchMismatch(SidecarError):
    """The patch does not fit the value at `field`, and has changed nothing."""

    code = "patch_mismatch"
    status = 409


class HistoryGone(SidecarError):
    """The history no longer reaches that revision. List the space again."""

    code = "history_gone"
    status = 410


class Mode(Choice):
    PULL = "pull"
    PUSH = "push"


class Scope(Choice):
    LOCAL = "local"
    GLOBAL = "global"


class SpaceSettings(Model):
    mode: Mode = Mode.PULL
    """With `push`, each sidecar that reads the space gets every change, and fetches only values over 24 KiB."""
    max_staleness: Duration | None = None
    """How old a read may be; by default 0 for `pull`, and 15 s for `push`."""
    history: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    """How many revisions `at` and watches can reach back, and at most 64 MiB of them."""
    announce: bool = False
    """Each change is also a `sidecar.state.changed` event."""
    history_age: Timeout | None = None
    """How long a revision stays in the history."""
    scope: Scope | None = None
    """`local` at first. A `global` space is shared with each region that also sets it. Left out, it stays as it is."""

    def __post_init__(self) -> None:
        if self.max_staleness is None:
            self.max_staleness = Duration(_PUSH_STALENESS if self.mode is Mode.PUSH else 0)


class Position(Struct, frozen=True, omit_defaults=True):
    """A point in a space's history. The stamp tells it from one of the same revision that Redis has lost."""

    revision: int
    stamp: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Position":
        if found := _POSITION.fullmatch(text.strip()):
            return cls(int(found[1]), int(found[2]) if found[2] else None)
        raise ValueError(f"{shown(text)} is not a revision, or a cursor from an earlier reply")

    def __str__(self) -> str:
        return str(self.revision) if self.stamp is None else f"{self.revision}-{self.stamp}"


class Patched(Struct, omit_defaults=True):
    """What the sidecar made of a patch that was handed over to it. It holds while the key has this stamp."""

    turn: str
    stamp: int
    is_exact: bool = False
    value: str | None = None
    mismatch: tuple[str, dict[str, object]] | None = None  # a refusal's detail and fields


class Staged(Struct):
    """Where Redis has a value that was sent ahead of its write."""

    id: str
    slot: int
    size: int


class Write(Struct, omit_defaults=True):
    space: str
    key: str
    value: str | None = None  # with neither this nor a patch, it deletes
    patch: str | None = None  # as watchers see it
    steps: list[Step] | None = None  # without them, the script hands the patch over
    patched: Patched | None = None
    staged: Staged | None = None  # with it, `value` is empty
    ttl_ms: int | None = None
    if_revision: int | None = None
    lease: dict[str, str] | None = None
    purge: bool = False
    delivery: str | None = None  # for the audit record


class Change(Struct):
    key: str
    revision: int
    stamp: int
    at: int
    size: int
    agent: str | None = None
    region: str | None = None
    expires_at: int | None = None
    deleted: bool = False
    expired: bool = False
    purged: bool = False
    value: str | None = None  # JSON, like the patch
    patch: str | None = None
    # Only in a push: where it belongs, and the stamp of the revision before.
    space: str = ""
    after_stamp: int | None = None

    @property
    def position(self) -> Position:
        return Position(self.revision, self.stamp)

    @property
    def is_whole(self) -> bool:
        """A push leaves out a large value."""
        return self.deleted or self.value is not None

    def item_view(self) -> dict[str, object]:
        view: dict[str, object] = {
            "key": self.key,
            "value": self.value and orjson.Fragment(self.value),
            "revision": self.revision,
            "agent": self.agent,
            "updated_at": format_time(self.at),
            "expires_at": self.expires_at and format_time(self.expires_at),
        }
        if self.region:
            view["region"] = self.region
        return view

    def change_view(self, with_patched_value: bool = True) -> dict[str, object]:
        view = self.item_view()
        view |= {"deleted": self.deleted, "expired": self.expired, "patch": self.patch and orjson.Fragment(self.patch)}
        if self.purged:
            view["purged"] = True
        if self.patch and not with_patched_value:
            del view["value"]
        return view
