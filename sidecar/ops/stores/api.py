"""/v1/stores"""

import msgspec

from sidecar.api.openapi.shapes import about, maybe, record, word
from sidecar.api.openapi.values import TIME
from sidecar.api.operation import Operations, Requires, ok
from sidecar.api.policy.rights import VIEW
from sidecar.ops.stores.service import StoreService
from sidecar.ops.tags import FLEET

_STORE = record(
    name=word("log", "audit", "copies", "artifacts", "blobs", "archive", "output", "redis", "journal"),
    bytes=1_073_741_824,
    limit_bytes=maybe(4_294_967_296),
    when_full=word("refuse", "drop_oldest"),
    bytes_per_day=about(maybe(805_306_368), "What it takes in; null while it is too early to say."),
    full_in=about(maybe(299_520), "Seconds until it refuses new data; null if it is not expected to."),
    full_at=maybe(TIME),
    advice=about(maybe("Raise SIDECAR_LOG_MAX_BYTES."), "What would keep it from filling."),
)

operations = Operations(FLEET, gate=Requires.BOTH)


@operations("GET /v1/stores", "getStores", ok(record(stores=[_STORE])), needs=VIEW)
async def show_stores(service: StoreService) -> object:
    """Show each store's size, and when it will be full.

    The rate is the last day's, or the last hour's if that fills the store sooner and within a day. It comes from sizes
    that are noted every 15 minutes while there is work, or else from the age of a stream's oldest message. The
    journal's `bytes` are its last snapshot's, and its `limit_bytes` 30% of its stream's.
    """
    return {"stores": msgspec.to_builtins(await service.forecasts())}
