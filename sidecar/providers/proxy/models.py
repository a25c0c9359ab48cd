"""The proxy's errors, and what it knows of a call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sidecar.core.errors import SidecarError


class ProviderUnreachable(SidecarError):
    """The call was not sent."""

    code = "provider_unreachable"
    status = 502


class ProviderBrokeOff(SidecarError):
    """The connection broke, and the call may have been served."""

    code = "provider_broke_off"
    status = 502


class ProviderTimeout(SidecarError):
    """The provider was silent for too long, and may have served the call."""

    code = "provider_timeout"
    status = 504


class JobNotRegistered(SidecarError):
    """The provider has created the job. Send `job` to `POST /v1/jobs`."""

    code = "job_not_registered"
    status = 502


class Estimate(NamedTuple):
    input: int
    output: int


class Usage(NamedTuple):
    """Tokens, as the provider reported them."""

    input: int | None
    output: int | None
    total: int | None
    is_final: bool
    billed: Mapping[str, int] = {}  # by the units of `prices.py`; what was not reported is left out


@dataclass(slots=True)
class CallRecord:
    """One finished call. It has no path, header or body, so it cannot hold a key."""

    provider: str
    operation: str  # one of a few names for each provider, and so fit for a label
    traceparent: str | None
    started_at: float  # Unix time
    model: str | None = None
    status: int | None = None  # as the caller got it; None if it left before that
    error: str | None = None  # the code of the sidecar's own error, or "caller_left"
    usage: Usage | None = None
    is_replayed: bool = False
    # Seconds from the start.
    admitted_after: float | None = None
    answered_after: float | None = None
    ended_after: float = 0
