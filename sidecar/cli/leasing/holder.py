"""Acquiring, renewing and releasing one lease through outages, and knowing until when it is sure to be held."""

import math
import secrets
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Refused, Unreachable, segment
from sidecar.cli.leasing.endings import Held, Lost, Unavailable
from sidecar.cli.leasing.terms import Terms, now
from sidecar.cli.output import Failure, note
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.formats.names import shown

PAUSE_SECONDS = 0.1

# How long a call whose outcome is unknown is repeated, when nothing else sets the time.
_RETRY_SECONDS = 5.0
_LAST_TRY_SECONDS = 1.0
# The sidecar's times are in whole milliseconds.
_ROUNDING_SECONDS = 0.002


class _Renewal(Struct):
    expires_at: datetime


class _Grant(_Renewal):
    token: str
    fence: int


class Deadline(NamedTuple):
    """When the command must be told to stop, on this machine's clock."""

    at: float
    reason: str


class Holder:
    def __init__(self, client: Client, name: str, terms: Terms, region: str | None = None) -> None:
        self.name = name
        self.terms = terms
        self._post = partial(client.call, "POST", headers={"Sidecar-Region": region} if region else None)
        self._path = f"/v1/leases/{segment(name)}"
        self._grant: _Grant | None = None
        self._sure_until = -math.inf
        self._limit = -math.inf  # the earliest that max_hold can end it

    @property
    def variables(self) -> dict[str, str]:
        assert self._grant
        return {"LEASE_NAME": self.name, "LEASE_FENCE": str(self._grant.fence), "LEASE_TOKEN": self._grant.token}

    def acquire(self, wait: float) -> Deadline:
        give_up_at = now() + wait
        while True:
            self._grant = self._await_grant(give_up_at, wait)
            if deadline := self._confirm():
                return deadline
            self.release()
            if now() >= give_up_at:
                raise Unavailable(f"The lease {shown(self.name)} was granted, but could not be renewed in time.")

    def renew(self) -> Deadline:
        grant, terms, asked_at = self._grant, self.terms, now()
        if grant is None:
            raise Lost("it has been released")
        try:
            body, timeout = {"token": grant.token, "ttl": terms.ttl}, min(terms.ttl / 3, TIMEOUT_SECONDS)
            renewal = self._post(f"{self._path}/renew", body, into=_Renewal, timeout=timeout)
        except Refused as refusal:
            if refusal.code == "lease_lost":
                raise Lost("it was broken, or had expired") from None
            raise
        # Both times are on Redis's clock, and are never compared with this machine's.
        held = (renewal.expires_at - grant.expires_at).total_seconds()
        left = terms.max_hold - held - _ROUNDING_SECONDS
        if left > terms.ttl:  # else the renewal was cut short, and `held` is too low
            self._limit = asked_at + left
        self._sure_until = min(asked_at + terms.ttl, self._limit)
        at_limit = self._sure_until == self._limit
        reason = "it reached --max-hold" if at_limit else "it could not be renewed in time"
        return Deadline(self._sure_until - terms.notice, reason)

    def release(self) -> None:
        grant, self._grant = self._grant, None
        if grant is None:
            return
        give_up_at = min(now() + _RETRY_SECONDS, self._sure_until)
        while True:
            try:
                timeout = max(give_up_at - now(), _LAST_TRY_SECONDS)
                self._post(f"{self._path}/release", {"token": grant.token}, into=Raw, timeout=timeout)
                return
            except Failure as failure:
                if isinstance(failure, Outage) and now() < give_up_at:
                    time.sleep(PAUSE_SECONDS)
                    continue
                if now() < self._sure_until:
                    with suppress(OSError):
                        note(f"The lease {shown(self.name)} was not released, and is left to expire. {failure.message}")
                return

    def _await_grant(self, give_up_at: float, wait: float) -> _Grant:
        # The same key for each try, so that a grant whose reply was lost comes back.
        key = secrets.token_hex(16)
        in_doubt_until = None
        while True:
            part = min(max(give_up_at - now(), 0), WAIT_SECONDS)
            body = self.terms._asdict() | {"wait": part}
            try:
                return self._post(self._path, body, into=_Grant, key=key, timeout=part + TIMEOUT_SECONDS)
            except Outage as outage:
                if in_doubt_until is None and not isinstance(outage, Unreachable):
                    in_doubt_until = now() + _RETRY_SECONDS
                if now() >= max(give_up_at, in_doubt_until or give_up_at):
                    raise Unavailable(outage.message) from outage
            except Failure as failure:
                if not isinstance(failure, Refused) or failure.code != "lease_held":
                    raise Unavailable(failure.message) from failure
                if now() >= give_up_at:
                    advice = f"Gave up after {describe_duration(wait)}." if wait else "To wait for it, add --wait."
                    raise Held(f"Others hold the lease {shown(self.name)}. {advice}") from None
            time.sleep(PAUSE_SECONDS)

    def _confirm(self) -> Deadline | None:
        """A grant that was waited for, or replayed, was made at an unknown time. A renewal starts the count."""
        self._limit = -math.inf
        give_up_at = now() + self.terms.ttl
        while now() < give_up_at:
            try:
                deadline = self.renew()
            except Lost:
                return None
            except Outage:
                time.sleep(PAUSE_SECONDS)
            except Failure as failure:
                raise Unavailable(failure.message) from failure
            else:
                return deadline if deadline.at > now() else None
        return None
