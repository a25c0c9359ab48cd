"""How large a namespace's streams may be, and how much to drop from one that nears its limit."""

from typing import NamedTuple

from sidecar.core.nats.stream_info import StreamInfo

MIB = 1024**2
GIB = 1024**3

# The shares of their limits at which publishing and uploading are refused. The rest of the log is for acks, and the
# rest of the bucket for records and for what other sidecars write at the same moment.
PUBLISHERS_SHARE = 0.9
CHUNKS_SHARE = 0.95
# Dropping takes a few minutes to begin, and should leave a store below the 80% at which alerts fire.
_DROP_ABOVE = 0.75
_DROP_TO = 0.7


class Sizes(NamedTuple):
    """The limits that have a setting. The other two follow from them."""

    log: int = 4 * GIB
    audit: int = 2 * GIB
    artifacts: int = 4 * GIB
    # 0 for a stream that the namespace is not expected to have.
    journal: int = 0
    blobs: int = 0
    archive: int = 0
    output: int = 0


def copies_bytes(log_bytes: int) -> int:
    return max(log_bytes // 4, 16 * MIB)


def journal_bytes(log_bytes: int) -> int:
    """Unless it is set."""
    return max(log_bytes // 2, 64 * MIB)


def output_bytes(log_bytes: int) -> int:
    """Unless it is set."""
    return max(log_bytes // 4, MIB)


def index_bytes(audit_bytes: int) -> int:
    return max(audit_bytes // 4, MIB)


def may_resize(info: StreamInfo, size: int) -> bool:
    # NATS would meet a lower limit by deleting the oldest messages. The margin is for those that arrive meanwhile.
    return size >= min(int(info.config["max_bytes"]), 2 * info.state.bytes)


def excess_bytes(info: StreamInfo) -> float:
    """How much a store that drops its oldest data should drop now."""
    return -info.room(_DROP_TO) if info.room(_DROP_ABOVE) < 0 else 0


def first_after_excess(info: StreamInfo) -> int:
    """The sequence from which to keep such a stream, taking its messages to be of one size."""
    state = info.state
    return min(state.first_seq + int(-(-excess_bytes(info) * state.messages // max(state.bytes, 1))), state.last_seq)


def describe_size(count: float) -> str:
    return f"{count / GIB:.1f} GiB" if count >= GIB else f"{count / MIB:.1f} MiB"
