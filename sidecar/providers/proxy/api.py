"""/v1/proxy"""

from collections.abc import Iterator
from typing import Annotated

from aiohttp import web

from sidecar.api.call import Call
from sidecar.api.http.app import GUARD
from sidecar.api.openapi.values import BYTES, DURATION, FLAG, NAME, PLAIN_TYPE, PRIORITY, TEXT, TIMEOUT, WAIT, one_of
from sidecar.api.operation import Operations, Replies, Reply, Requires, Tag
from sidecar.api.params import TRACING, Param, a_name
from sidecar.api.policy.rights import Need
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.budgets.models import BudgetExhausted
from sidecar.messaging.events.models import PUBLISH
from sidecar.providers.proxy.models import JobNotRegistered, ProviderBrokeOff, ProviderTimeout, ProviderUnreachable
from sidecar.providers.proxy.service import ProxyService
from sidecar.work.jobs.models import PROVIDERS, OnTimeout

_HEADERS = {
    "Sidecar-Budget": a_name("The budget to use, instead of the provider's."),
    "Sidecar-Priority": Param(PRIORITY | {"default": 5}, "The place in the budget's line.", 7),
    "Sidecar-Wait": Param(WAIT, "How long to wait for the budget, instead of the provider's `budget_wait`."),
    "Sidecar-Job": Param(FLAG | {"default": False}, "Register the job that the call creates."),
    "Sidecar-Job-Run": a_name("That job's `run`."),
    "Sidecar-Job-Type": Param(PLAIN_TYPE, "That job's `type`."),
    "Sidecar-Job-Sla": Param(DURATION, "That job's `sla`."),
    "Sidecar-Job-Deadline": Param(TIMEOUT, "That job's `deadline`."),
    "Sidecar-Job-On-Timeout": Param(one_of(OnTimeout), "That job's `on_timeout`."),
    **TRACING,
}
_REPLIES: Replies = {
    "2XX": Reply(
        "The provider's reply, streamed as it is.",
        raw="*/*",
        headers={"Sidecar-Job-Id": "With `Sidecar-Job`, the job's id, percent-encoded."},
    ),
    "default": Reply("The provider's error or redirect. It may have one of the statuses here too.", raw="*/*"),
}
_PATH = Param(
    TEXT, "The path at the provider, with its slashes not encoded. It may be empty.", "v1/responses", pattern=r"[\s\S]*"
)
ProviderName = Annotated[str, Param(NAME, "A configured provider.", "openai")]

operations = Operations(
    Tag("proxy", "A provider's API under a shared budget. An SDK needs only another base URL."),
    gate=Requires.NOTHING,  # only a call with a budget or a job needs a backend
    forwards=True,
    takes_key=False,
    headers=_HEADERS,
    media_type="*/*",
    example='{"model": "gpt-5", "input": "Hello"}',
    errors=[
        NotFound,
        BudgetExhausted,
        Draining,
        ProviderUnreachable,
        ProviderBrokeOff,
        JobNotRegistered,
        ProviderTimeout,
    ],
)


def _to_forward(call: Call, provider: str) -> Iterator[Need]:
    yield PROVIDERS(provider)
    for right, header in ((BUDGETS, "Sidecar-Budget"), (PUBLISH, "Sidecar-Job-Type")):
        if name := call.headers.get(header, "").strip():
            yield right(name)


async def forward(
    service: ProxyService, request: web.Request, provider: ProviderName, path: Annotated[str, _PATH]
) -> web.StreamResponse:
    """Forward a call to a provider.

    Any method, query and body pass as they are, with no size limit and no retry. The sidecar adds the key, waits for
    the budget and settles it. Its own errors also have `error`, in the form that the SDKs read.
    """
    # `path` itself has been decoded.
    raw_path = "/" + "/".join(request.rel_url.raw_path.split("/")[4:])
    return await service.forward(provider, raw_path, request, request.app[GUARD].is_token)


for _method in ("GET", "POST", "PUT", "PATCH", "DELETE", "*"):
    operations(
        f"{_method} /v1/proxy/{{provider}}/{{path}}",
        f"proxy{_method.title()}",
        _REPLIES,
        needs=_to_forward,
        is_described=_method != "*",
        summary=f"Forward a {_method} to a provider",
        body=BYTES if _method.startswith("P") else None,
    )(forward)


@operations("* /v1/proxy/{provider}", "proxyRoot", _REPLIES, needs=_to_forward, is_described=False)
async def forward_to_root(service: ProxyService, request: web.Request, provider: ProviderName) -> web.StreamResponse:
    return await forward(service, request, provider, "")
