"""/v1/proxy, and the same under a delivery."""

from typing import Annotated

from aiohttp import web

from sidecar.api.call import Call
from sidecar.api.http.app import GUARD
from sidecar.api.openapi.values import BYTES, DURATION, FLAG, NAME, PLAIN_TYPE, PRIORITY, TEXT, TIMEOUT, WAIT, one_of
from sidecar.api.operation import Handler, Operations, Replies, Reply, Requires, Tag
from sidecar.api.params import TRACING, Param, a_name
from sidecar.api.policy.rights import Need
from sidecar.core.errors import Draining, NotFound, UpgradePending
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.budgets.models import BudgetExhausted
from sidecar.messaging.events.models import PUBLISH
from sidecar.messaging.queues.api.deliveries import DeliveryId
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.messaging.queues.settling import Settler
from sidecar.providers.proxy.models import JobNotRegistered, ProviderBrokeOff, ProviderTimeout, ProviderUnreachable
from sidecar.providers.proxy.options import listed_budgets, named_budgets, read_under
from sidecar.providers.proxy.service import ProxyService
from sidecar.work.jobs.models import PROVIDERS, OnTimeout
from sidecar.work.spending.models import CostCapBusy, CostCapReached, UnpricedModel
from sidecar.work.steps.api import StepName

_HEADERS = {
    "Sidecar-Budget": a_name("In place of the provider's. Repeat it, or use commas, for up to 8."),
    "Sidecar-Run": a_name("The run that pays for the call, and whose caps hold for it."),
    "Sidecar-Tenant": a_name("The tenant that pays for the call, and whose cap holds for it."),
    "Sidecar-Priority": Param(PRIORITY | {"default": 5}, "The place in the budget's line.", 7),
    "Sidecar-Wait": Param(WAIT, "How long to wait for budgets and caps, instead of the provider's `budget_wait`."),
    "Sidecar-Job": Param(FLAG | {"default": False}, "Register the job that the call creates."),
    "Sidecar-Job-Run": a_name("That job's `run`."),
    "Sidecar-Job-Type": Param(PLAIN_TYPE, "That job's `type`."),
    "Sidecar-Job-Sla": Param(DURATION, "That job's `sla`."),
    "Sidecar-Job-Deadline": Param(TIMEOUT, "That job's `deadline`."),
    "Sidecar-Job-On-Timeout": Param(one_of(OnTimeout), "That job's `on_timeout`."),
    "Sidecar-Delivery": Param(TEXT, "The delivery that the call is under, which records and replays it."),
    "Sidecar-Step": a_name("Under a delivery, the step that the call is inside."),
    "Sidecar-Output": Param(FLAG | {"default": False}, "Under a delivery, say the model's text as its output."),
    **TRACING,
}
_REPLIES: Replies = {
    "2XX": Reply(
        "The provider's reply, streamed as it is.",
        raw="*/*",
        headers={
            "Sidecar-Job-Id": "With `Sidecar-Job`, the job's id, percent-encoded.",
            "Sidecar-Replayed": "`true` if this is a recording, and nothing was sent.",
            "Sidecar-Not-Recorded": "Under a delivery, why this reply has no recording, if that was known in time.",
        },
    ),
    "default": Reply("The provider's error or redirect. It may have one of the statuses here too.", raw="*/*"),
}
_PATH = Param(
    TEXT, "The path at the provider, with its slashes not encoded. It may be empty.", "v1/responses", pattern=r"[\s\S]*"
)
Path = Annotated[str, _PATH]
ProviderName = Annotated[str, Param(NAME, "A configured provider.", "openai")]

operations = Operations(
    Tag("proxy", "A provider's API under a shared budget. An SDK needs only another base URL."),
    gate=Requires.NOTHING,  # only a call with a budget, a job or someone to charge needs a backend
    forwards=True,
    takes_key=False,
    headers=_HEADERS,
    media_type="*/*",
    example='{"model": "gpt-5", "input": "Hello"}',
    errors=[
        NotFound,
        UnpricedModel,
        CostCapReached,
        BudgetExhausted,
        CostCapBusy,
        Draining,
        DeliveryLost,
        UpgradePending,
        ProviderUnreachable,
        ProviderBrokeOff,
        JobNotRegistered,
        ProviderTimeout,
    ],
)


async def _to_forward(settler: Settler, call: Call, provider: str) -> list[Need]:
    needs = [PROVIDERS(provider)]
    for name in named_budgets(call.headers):
        listed = listed_budgets(name) if "," in name and not call.caller.may(BUDGETS(name)) else []
        needs += map(BUDGETS, listed or [name])
    if name := call.headers.get("Sidecar-Job-Type", "").strip():
        needs.append(PUBLISH(name))
    if under := read_under(call.headers, call.variables.get("id")):
        needs += await settler.needs_for(under.delivery)
    return needs


async def _pass_on(
    service: ProxyService,
    request: web.Request,
    provider: str,
    depth: int,
    id: str | None = None,
    step: str | None = None,
    has_output: bool = False,
) -> web.StreamResponse:
    """The provider's path follows `depth` segments. It is taken from the URL, since a variable has been decoded."""
    raw_path = "/" + "/".join(request.rel_url.raw_path.split("/")[depth + 1 :])
    under = read_under(request.headers, id, step, has_output)
    return await service.forward(provider, raw_path, request, request.app[GUARD].token_test(request), under)


async def forward(
    service: ProxyService, request: web.Request, provider: ProviderName, path: Path
) -> web.StreamResponse:
    """Forward a call to a provider.

    Any method, query and body pass as they are, with no size limit and no retry. The sidecar adds the key, waits for
    the budget and settles it. Its own errors also have `error`, in the form that the SDKs read.

    A path with a `.` or `..` segment is a 400, and so are an unknown `Sidecar-Job-*` header, and `TRACE` to a provider
    with a key. Hop-by-hop and `Sidecar-*` headers are dropped both ways, and no cookie is kept. If the reply has to be
    read, `Accept-Encoding` keeps only gzip and deflate. If the provider breaks off in mid-body, the connection is
    closed without a proper end.
    """
    return await _pass_on(service, request, provider, 3)


async def forward_under_delivery(
    service: ProxyService, request: web.Request, id: DeliveryId, provider: ProviderName, path: Path
) -> web.StreamResponse:
    """Forward a call under a delivery.

    A whole 2xx reply to a POST is recorded with the delivery's work, and answers the same request in a later dispatch.
    An open call keeps the delivery from expiring, and is cut off if the delivery is lost.

    A stream that breaks off or ends in an error event is not recorded. Headers, a multipart boundary and the order of
    different requests do not count. A replay comes at once and uncompressed, without cookies or rate-limit headers, and
    with `[key]` where the reply had a provider's key of 20 characters or more.

    The request is read whole first: up to 1 GiB, and past 1 MiB into `TMPDIR`. If a backend goes away in mid-call, the
    reply's end waits up to 10 s. The sidecar then tries for 10 minutes to record it, unless it is over 384 KiB and NATS
    stayed away. With `/output` before `/proxy`, the path means `Sidecar-Output: true`.
    """
    return await _pass_on(service, request, provider, 5, id)


async def forward_in_step(
    service: ProxyService, request: web.Request, id: DeliveryId, name: StepName, provider: ProviderName, path: Path
) -> web.StreamResponse:
    """Forward a call inside a step.

    As under a delivery, but its recording answers only a call inside a step of the same name.
    """
    return await _pass_on(service, request, provider, 7, id, name)


async def forward_to_root(service: ProxyService, request: web.Request, provider: ProviderName) -> web.StreamResponse:
    return await forward(service, request, provider, "")


async def forward_to_root_under_delivery(
    service: ProxyService, request: web.Request, id: DeliveryId, provider: ProviderName
) -> web.StreamResponse:
    return await forward_under_delivery(service, request, id, provider, "")


async def forward_to_root_in_step(
    service: ProxyService, request: web.Request, id: DeliveryId, name: StepName, provider: ProviderName
) -> web.StreamResponse:
    return await forward_in_step(service, request, id, name, provider, "")


async def forward_with_output(
    service: ProxyService, request: web.Request, id: DeliveryId, provider: ProviderName, path: Path
) -> web.StreamResponse:
    """As with `Sidecar-Output`, for an SDK of which only the base URL can be set."""
    return await _pass_on(service, request, provider, 6, id, has_output=True)


async def forward_in_step_with_output(
    service: ProxyService, request: web.Request, id: DeliveryId, name: StepName, provider: ProviderName, path: Path
) -> web.StreamResponse:
    return await _pass_on(service, request, provider, 8, id, name, has_output=True)


def _declare(prefix: str, id: str, where: str, handler: Handler, root_handler: Handler) -> None:
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "*"):
        operations(
            f"{method} {prefix}/proxy/{{provider}}/{{path}}",
            f"proxy{method.title()}{id}",
            _REPLIES,
            needs=_to_forward,
            is_described=method != "*",
            summary=f"Forward a {method} {where}",
            body=BYTES if method.startswith("P") else None,
        )(handler)
    route = f"* {prefix}/proxy/{{provider}}"
    operations(route, f"proxyRoot{id}", _REPLIES, needs=_to_forward, is_described=False)(root_handler)


_declare("/v1", "", "to a provider", forward, forward_to_root)
_declare(
    "/v1/deliveries/{id}", "UnderDelivery", "under a delivery", forward_under_delivery, forward_to_root_under_delivery
)
_declare("/v1/deliveries/{id}/steps/{name}", "InStep", "inside a step", forward_in_step, forward_to_root_in_step)
for _prefix, _id, _handler in (
    ("", "proxyWithOutput", forward_with_output),
    ("/steps/{name}", "proxyInStepWithOutput", forward_in_step_with_output),
):
    _route = f"* /v1/deliveries/{{id}}{_prefix}/output/proxy/{{provider}}/{{path}}"
    operations(_route, _id, _REPLIES, needs=_to_forward, is_described=False)(_handler)
