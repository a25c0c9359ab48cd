"""/v1/tenants"""

from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, named, page, record, unset, word
from sidecar.api.openapi.values import DELETED, TIME
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, a_name, page_by_name
from sidecar.api.policy.rights import TENANTS, VIEW, Duty
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.work.tenants.models import TenantSettings
from sidecar.work.tenants.service import TenantService

STEERING = Duty("tenants", allows="Defining them, and so their caps")

_CAP = record(usd=50.0, per=word("day", "month"))
_TENANT = named(
    "Tenant",
    record(
        name="acme",
        weight=about(2.0, "Its own, or else the default."),
        defined=about(True, "Whether it has settings of its own."),
        own=about(record(weight=Sometimes(2.0), max_cost=Sometimes(_CAP)), "Those, as `PUT` takes them."),
        backlog=about(3, "Its events that wait, summed over all subscriptions."),
        in_flight=1,
        max_cost=about(unset(_CAP), "Its own, or else the default."),
        spent=about(12.5, "Dollars in the present period of its cap; without one, in this month."),
        capped=about(False, "It has reached its cap, and its work waits."),
        period_ends_at=about(unset(TIME), "When `spent` starts from nothing again."),
    ),
)
Name = Annotated[str, a_name("The tenant, or `*` for the defaults.", "acme")]

operations = Operations(
    Tag("tenants", "The customers whom work is done for. A tenant needs no set-up."),
    gate=Requires.BOTH,
    before_use=True,
)


@operations("GET /v1/tenants", "listTenants", ok(page("tenants", _TENANT)), needs=VIEW)
async def index(service: TenantService, cursor: NameCursor, limit: Limit) -> object:
    """List the tenants that have settings, work or spending this month."""
    tenants, last = await service.page(cursor, limit)
    return page_by_name("tenants", [tenant.view() for tenant in tenants], last)


@operations(
    "PUT /v1/tenants/{name}",
    "putTenant",
    made(_TENANT),
    needs=STEERING,
    gate=Requires.AFTER_CHECKS,
    example={"weight": 2},
    errors=[UpgradePending],
)
async def put(service: TenantService, call: Call, name: Name, body: TenantSettings) -> Answer:
    """Replace a tenant's settings.

    What it leaves out comes from the tenant `*`.
    """
    is_new = await service.put(name, body, call.receipt)
    return created((await service.show(name)).view(), is_new)


@operations("GET /v1/tenants/{name}", "getTenant", ok(_TENANT), needs=TENANTS.of("name"), viewers=True)
async def show(service: TenantService, name: Name) -> object:
    """Show a tenant.

    One that is not known has the defaults.

    Events that were queued before the namespace first used tenants are counted from their next dispatch.
    """
    return (await service.show(name)).view()


@operations("DELETE /v1/tenants/{name}", "deleteTenant", ok(DELETED), needs=STEERING, errors=[NotFound])
async def delete(service: TenantService, call: Call, name: Name) -> object:
    """Put a tenant back to the defaults.

    Its work and its data stay.
    """
    await service.delete(name, call.receipt)
    return {"deleted": True}
