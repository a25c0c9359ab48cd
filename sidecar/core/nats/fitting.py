"""Whether a namespace's streams fit what NATS allows, and which settings would. `serve` and the doctor both say it."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from sidecar.core.nats.account import Account, Quota
from sidecar.core.nats.sizes import MIB, Sizes, copies_bytes, describe_size, index_bytes
from sidecar.core.nats.stream_info import StreamInfo

_VITAL = ("log", "audit", "copies")
_LATER = ("index", "artifacts")
_SETTINGS = (
    "SIDECAR_LOG_MAX_BYTES",
    "SIDECAR_AUDIT_MAX_BYTES",
    "SIDECAR_ARTIFACT_MAX_BYTES",
    "SIDECAR_JOURNAL_MAX_BYTES",
    "SIDECAR_BLOB_MAX_BYTES",
    "SIDECAR_ARCHIVE_MAX_BYTES",
    "SIDECAR_OUTPUT_MAX_BYTES",
)
_OF_FORMAT_2 = ("journal", "blobs", "archive", "output")
_COUNTS = {5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine"}
_LEAST = Sizes(MIB, MIB, MIB, 16 * MIB, MIB, MIB, MIB)
_SUM = f"1.25 times {_SETTINGS[0]} and {_SETTINGS[1]}, plus {_SETTINGS[2]}"


class Verdict(NamedTuple):
    level: Literal["ok", "note", "warning", "error"]
    says: str
    mend: str | None = None


@dataclass(frozen=True)
class Layout:
    """The streams as a sidecar's settings would have them."""

    sizes: Sizes
    replicas: int
    existing: dict[str, StreamInfo]  # by role

    @property
    def _all(self) -> tuple[str, ...]:
        return (*_VITAL, *_LATER, *(role for role in _OF_FORMAT_2 if getattr(self.sizes, role)))

    @property
    def _vital(self) -> tuple[str, ...]:
        """Without room for these, no sidecar opens. A namespace that has events goes on while its journal waits."""
        is_new = "log" not in self.existing or not self.existing["log"].state.last_seq
        return (*_VITAL, "journal") if self.sizes.journal and is_new else _VITAL

    def judge(self, account: Account | None, was_refused: bool) -> list[Verdict]:
        """The worst comes first. `was_refused` says that NATS has turned a stream down."""
        verdicts = self._judge_account(account) if account else [self._unknown("the account's limits", "$JS.API.INFO")]
        is_explained = verdicts[0].level == "error" or (
            account and self._shuts_out_journal(account.quota(self.replicas))
        )
        if was_refused and not is_explained:
            return [self._judge_refusal(account.quota(self.replicas) if account else Quota()), *verdicts]
        if verdicts[0].level == "ok" and not self._fits(Quota(0), self._vital):  # they ask for more than they have
            says = f"A client cannot read the server's own max_file_store. {self._needs()}"
            verdicts.append(Verdict("note", says, "See that each server has that much to spare."))
        return verdicts

    def _judge_account(self, account: Account) -> list[Verdict]:
        quota = account.quota(self.replicas)
        if account.usage.tiers and self.replicas not in account.tiers:
            return [self._judge_tiers(account)]
        if self._fits(quota, self._all):
            verdict = Verdict("ok", f"The NATS account's limits leave room for all {_COUNTS[len(self._all)]} streams.")
        else:
            may_start = self._fits(quota, self._vital)
            outcome = "Uploads may be refused, or audit queries slow." if may_start else "No sidecar becomes ready."
            if may_start and (self.sizes.blobs or self.sizes.archive):
                outcome += " Large step results and recordings may be refused too, and ended runs stay in Redis."
            if may_start and self._shuts_out_journal(quota):
                outcome = "The journal cannot start or grow."
            says = f"The NATS account leaves this namespace {_describe(quota)}. {self._needs()} {outcome}"
            verdict = Verdict("warning" if may_start else "error", says, self._mend(quota))
        if account.others is None:
            return [verdict, self._unknown("what other streams have reserved", "$JS.API.STREAM.LIST")]
        return [verdict]

    def _shuts_out_journal(self, quota: Quota) -> bool:
        return bool(self.sizes.journal) and not self._fits(quota, (*_VITAL, "journal"))

    def _judge_tiers(self, account: Account) -> Verdict:
        says = f"The NATS account has no storage for streams with SIDECAR_NATS_REPLICAS={self.replicas}."
        # A namespace's replicas are never lowered.
        least = max((info.replicas for info in self.existing.values()), default=1)
        for replicas in (it for it in account.tiers if it >= least):
            if sizes := replace(self, replicas=replicas)._fitting(account.quota(replicas), self._all):
                return Verdict("error", says, f"Set SIDECAR_NATS_REPLICAS={replicas} {_as_settings(sizes)}.")
        return Verdict("error", says, f"Give the account a tier R{self.replicas}.")

    def _judge_refusal(self, quota: Quota) -> Verdict:
        """The limit cannot be read, so only what NATS has granted already is known to fit."""
        granted = sum(info.config["max_bytes"] for info in self.existing.values())
        roles = tuple(self.existing) if "log" in self.existing else self._all
        says = f"NATS has granted the streams {describe_size(granted)}, and no more. {self._needs()}"
        mend = "Raise the server's max_file_store or the account's limits"
        if self.replicas > 1:
            mend = f"See that {self.replicas} servers are up. {mend}"
        if self.sizes.journal and "log" in self.existing and "journal" not in self.existing:
            return Verdict("error", says, f"{mend}, or lower {_SETTINGS[3]}.")
        room = sum(it.config["max_bytes"] * it.replicas for it in self.existing.values()) // self.replicas
        if sizes := self._fitting(quota._replace(bytes=room, streams=math.inf), roles):
            return Verdict("error", says, f"{mend}, or set {_as_settings(sizes)}.")
        more = "".join(f" and {name}" for name, size in zip(_SETTINGS[3:], self.sizes[3:], strict=True) if size)
        return Verdict("error", says, f"{mend}, or lower the settings: the streams reserve {_SUM}{more}.")

    def _unknown(self, what: str, subject: str) -> Verdict:
        says = f"NATS does not tell this user {what}. {self._needs()}"
        return Verdict("note", says, f"To have that checked, let the user publish to {subject}.")

    def _needs(self) -> str:
        limits = self._limits()
        first, later = sum(limits[role] for role in _VITAL), limits["index"] + limits["artifacts"]
        journal = f"the journal {describe_size(self.sizes.journal)}, " if self.sizes.journal else ""
        optional = self.sizes.blobs + self.sizes.archive
        more = f" Blobs and the archive reserve {describe_size(optional)} once they are used." if optional else ""
        more += f" Output reserves {describe_size(self.sizes.output)}." if self.sizes.output else ""
        more += f" Other regions' max_bytes reserve {describe_size(limits['regions'])}." if limits["regions"] else ""
        return (
            f"Three streams reserve {describe_size(first)} from the start, {journal}"
            f"and the audit index and artifacts {describe_size(later)} later.{more}"
        )

    def _mend(self, quota: Quota) -> str:
        steps = []
        if quota.streams < len(self._all):
            steps.append(f"Raise the account's max_streams by {len(self._all) - quota.streams:.0f}.")
        quota = quota._replace(streams=math.inf)
        if not self._fits(quota, self._all):
            sizes = self._fitting(quota, self._all)
            steps.append(f"Raise its storage limits{f', or set {_as_settings(sizes)}' if sizes else ''}.")
        return " ".join(steps)

    def _limits(self) -> dict[str, int]:
        limits = {"copies": copies_bytes(self.sizes.log), "index": index_bytes(self.sizes.audit)}
        if "log" in self.existing:  # then the copies' limit is never lowered, and the index's only as it next grows
            limits = {role: max(size, self._limit_now(role)) for role, size in limits.items()}
        return limits | self.sizes._asdict() | {"regions": self._limit_now("regions")}

    def _limit_now(self, role: str) -> int:
        return int(self.existing[role].config["max_bytes"]) if role in self.existing else 0

    def _fits(self, quota: Quota, roles: tuple[str, ...]) -> bool:
        """Whether NATS would make or enlarge these streams. It does not take back what it has granted."""
        limits = self._limits()
        spreading = [role for role, info in self.existing.items() if info.replicas < self.replicas]
        asked = {role: limits[role] for role in roles if limits[role] > self._limit_now(role) or role in spreading}
        after = {role: limits[role] if role in roles else self._limit_now(role) for role in {*roles, *self.existing}}
        if len(after) > max(quota.streams, len(self.existing)):
            return False
        return not asked or (sum(after.values()) <= quota.bytes and max(asked.values()) <= quota.stream_bytes)

    def _fitting(self, quota: Quota, roles: tuple[str, ...]) -> Sizes | None:
        """The largest sizes that fit, in the proportions of those wanted."""
        in_use = self.existing if "log" in self.existing else {}
        now = [self._limit_now(role) if role in in_use else 0 for role in Sizes._fields]
        # Twice what is stored is the least that a limit can be lowered to, and the store grows meanwhile.
        stored = [3 * in_use[role].state.bytes if role in in_use else 0 for role in Sizes._fields]
        wanted = [int(min(size, quota.stream_bytes)) for size in self.sizes]
        least = [floor if size else 0 for floor, size in zip(_LEAST, self.sizes, strict=True)]
        # First without lowering a limit, then without raising one: NATS takes the changes one by one.
        for floors, ceilings in (
            (now, wanted),
            (list(map(min, now, stored)), [min(size, limit or size) for size, limit in zip(wanted, now, strict=True)]),
        ):
            scale = 1.0
            while True:
                scaled = [int(size * scale) // MIB * MIB for size in ceilings]
                sizes = Sizes(*map(max, scaled, floors, least))
                if replace(self, sizes=sizes)._fits(quota, roles):
                    return sizes
                if not any(scaled):
                    break
                scale *= 0.98
        return None


def _describe(quota: Quota) -> str:
    parts = [
        (quota.bytes, f"{describe_size(quota.bytes)} for each replica"),
        (quota.stream_bytes, f"at most {describe_size(quota.stream_bytes)} a stream"),
        (quota.streams, f"{quota.streams:.0f} streams"),
    ]
    return ", and ".join(text for limit, text in parts if limit < math.inf)


def _as_settings(sizes: Sizes) -> str:
    return " ".join(
        f"{name}={size if size % MIB else f'{size // MIB}MiB'}"
        for name, size in zip(_SETTINGS, sizes, strict=True)
        if size
    )
