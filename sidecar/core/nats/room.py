"""Gathers what `fitting` judges. It is imported only by the doctor, and once NATS has refused a stream."""

from sidecar.core.journal import JOURNAL
from sidecar.core.nats.account import read_account
from sidecar.core.nats.fitting import Layout, Verdict
from sidecar.core.nats.label import label_of
from sidecar.core.nats.sizes import Sizes, journal_bytes, may_resize
from sidecar.core.nats.stream_info import StreamInfo
from sidecar.core.nats.streams import Inventory, Streams


async def judge_room(streams: Streams, was_refused: bool, for_journal: bool = False) -> list[Verdict]:
    """Whether NATS has room for the streams as this sidecar's settings would have them."""
    wanted = streams.wanted
    roles = zip(
        (*Inventory._fields, "index", "artifacts"), (*streams.vital, streams.index, streams.artifacts), strict=True
    )
    existing = {role: info for role, stream in roles if (info := await stream.info())}
    given = (wanted.log_max_bytes, wanted.audit_max_bytes, wanted.artifact_max_bytes)
    sizes = Sizes(*map(_size_to_be, given, map(existing.get, Sizes._fields), Sizes()))
    # Where no journal was ever used, the NATS user needs no right to it.
    was_used = "log" in existing and JOURNAL.feature in label_of(existing["log"]).level.features
    if was_used and (info := await streams.journal.info()):
        existing["journal"] = info
    if for_journal or streams.wants_journal or "journal" in existing:
        size = _size_to_be(wanted.journal_max_bytes, existing.get("journal"), journal_bytes(sizes.log))
        sizes = sizes._replace(journal=size)
    existing |= await streams.optional_infos(existing["log"]) if "log" in existing else {}
    has_format_2 = sizes.journal or ("log" in existing and label_of(existing["log"]).format >= 2)
    default = sizes.log if has_format_2 else 0
    sizes = sizes._replace(
        blobs=_size_to_be(wanted.blob_max_bytes, existing.get("blobs"), default),
        archive=_size_to_be(wanted.archive_max_bytes, existing.get("archive"), default),
        output=_size_to_be(wanted.output_max_bytes, existing.get("output"), 0),
    )
    replicas = max([wanted.replicas or 1, *(info.replicas for info in existing.values())])
    return Layout(sizes, replicas, existing).judge(await read_account(streams.link, existing.values()), was_refused)


def _size_to_be(given: int | None, info: StreamInfo | None, default: int) -> int:
    if given and (info is None or may_resize(info, given)):
        return int(given)
    return int(info.config["max_bytes"]) if info else default
