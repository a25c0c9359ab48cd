"""Does NATS have room for the namespace's streams, and when will each store be full?"""

from sidecar.cli.doctor.findings import Finding, Findings
from sidecar.core.nats.label import label_of
from sidecar.core.nats.link import NotPermitted
from sidecar.core.nats.room import judge_room
from sidecar.core.nats.sizes import describe_size
from sidecar.core.nats.streams import Streams
from sidecar.ops.stores.service import StoreService

_SOON_SECONDS = 14 * 86400  # as in the alert rules
_TITLES = {
    "log": "The log",
    "audit": "The audit trail",
    "copies": "Copies",
    "artifacts": "Artifacts",
    "blobs": "Blobs",
    "archive": "The archive",
    "output": "Output",
    "redis": "Redis",
    "journal": "The journal",
}
_WITHOUT = {
    "blobs": "large step results are refused, calls are not recorded, and work that waits holds the log",
    "archive": "ended runs stay in Redis, and those that have left it cannot be read",
    "output": "workers' output is refused",
    "regions": "nothing goes to other regions",
}


async def check_limits(found: Findings, streams: Streams, was_refused: bool) -> None:
    found.all += [Finding(found.area, *verdict) for verdict in await judge_room(streams, was_refused)]
    log = await streams.log.info()
    for role, stream in streams.optional.items() if log and label_of(log).format >= 2 else ():
        try:
            if role != "regions" or (log and role in label_of(log).level.features):
                await streams.info_if_permitted(stream)
        except NotPermitted:
            says = f"The NATS user may not use {stream.name}, so {_WITHOUT[role]}."
            found.warning(says, "Grant the rights of format 2 in docs/guides/security.md.")


async def check_forecasts(found: Findings, service: StoreService) -> None:
    for store in await service.forecasts():
        rate = f", at {describe_size(store.bytes_per_day)} a day" if store.bytes_per_day else ""
        says = f"{_TITLES[store.name]}: {store.outlook}{rate}."
        if store.full_in is None:
            found.ok(says)
        else:
            is_soon = store.full_in < _SOON_SECONDS
            found.all.append(Finding(found.area, "warning" if is_soon else "note", says, store.advice))
