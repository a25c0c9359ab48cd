"""What the log's own settings say of the whole namespace: its epoch, level, retention and dedup window."""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from sidecar.core.namespace import Level
from sidecar.core.nats.stream_info import NANOSECONDS, StreamInfo

# A feature that no release has, so that every sidecar stays out while `sidecar restore` has it in the level.
UNFINISHED_RESTORE = "unfinished_restore"

SHORTER_DEDUP = "shorten SIDECAR_DEDUP_WINDOW, and the log's own window with `nats stream edit --dupe-window`"


class Label(Struct):
    """Kept in the log's description, so that it is created, and lost, with the log itself."""

    epoch: str
    format: int
    retention: float = 7 * 86400
    # Up to this sequence, the log is as it was in the epoch before.
    kept: int = 0
    features: list[str] | UnsetType = UNSET

    @property
    def level(self) -> Level:
        return Level(self.format, frozenset(self.features or ()))

    def raised_to(self, level: Level) -> "Label":
        level = level.merged(self.level)
        return msgspec.structs.replace(self, format=level.format, features=sorted(level.features) or UNSET)


def label_of(info: StreamInfo) -> Label:
    try:
        return msgspec.json.decode(info.config.get("description", ""), type=Label)
    except msgspec.DecodeError:
        return Label(epoch="", format=Level().format)


def dedup_window_of(info: StreamInfo) -> float:
    return float(info.config["duplicate_window"] / NANOSECONDS)
