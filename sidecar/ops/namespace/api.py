"""/v1/namespace"""

import msgspec

from sidecar import __version__
from sidecar.api.openapi.shapes import about, maybe, named, record, unset, word
from sidecar.api.openapi.values import TEXT, TIME
from sidecar.api.operation import Operations, Requires, ok
from sidecar.api.policy.rights import VIEW, Duty
from sidecar.core.errors import BackendUnavailable, StorageFull, UpgradePending
from sidecar.ops.namespace.models import Durability, DurabilityChange
from sidecar.ops.namespace.service import NamespaceService
from sidecar.ops.tags import FLEET

CHANGING_DURABILITY = Duty("durability", allows="Starting and ending the journal")

_JOURNAL = record(
    bytes=about(9_437_184, "What its stream holds."),
    limit_bytes=2_147_483_648,
    snapshot_bytes=about(maybe(2_097_152), "The live data, as of the last snapshot; null before the first."),
    snapshot_limit_bytes=about(644_245_094, "With more live data than this, it is full."),
    snapshot_at=maybe(TIME),
    tail_bytes=about(0, "Writes that are on their way from Redis to NATS."),
    full=about(unset(TEXT), "Why it refuses new data."),
)
_NAMESPACE = named(
    "Namespace",
    record(
        name="prod",
        format=about(1, "The layout of what is stored."),
        durability=about(word(*Durability), "The one that is in force."),
        features=about(["name"], "Those in use that need more than format 1."),
        waiting_for=about(
            [record(id="c41d07e2", agent="writer", host="writer-0", version=__version__)],
            "The sidecars that keep it from the newest format.",
        ),
        durability_pending=about(unset(TEXT), "Why a journal that was asked for is not in force."),
        journal=about(unset(_JOURNAL), "Null unless writes are being recorded."),
    ),
)

operations = Operations(FLEET, gate=Requires.BOTH)


@operations("GET /v1/namespace", "getNamespace", ok(_NAMESPACE), needs=VIEW)
async def show(service: NamespaceService) -> object:
    """Show the namespace's format and durability, and what each waits for."""
    return msgspec.to_builtins(await service.view())


@operations(
    "PUT /v1/namespace/durability",
    "putDurability",
    ok(_NAMESPACE),
    needs=CHANGING_DURABILITY,
    example={"durability": "redis"},
    gate=Requires.NOTHING,
    takes_key=False,
    errors=[UpgradePending, StorageFull, BackendUnavailable],
)
async def change(service: NamespaceService, body: DurabilityChange) -> object:
    """Start the journal, or go back to Redis alone.

    `journal` is in force once its first snapshot is stored. `redis` is at once, and deletes the journal.
    """
    return msgspec.to_builtins(await service.change(body.durability))
