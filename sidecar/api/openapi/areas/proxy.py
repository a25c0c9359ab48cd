"""/v1/proxy"""

from sidecar.api.openapi.operations import TRACING, Area, Operation, Parameter, Reply, name
from sidecar.api.openapi.values import BYTES, DURATION, FLAG, PRIORITY, TEXT, TIMEOUT, TYPE, WAIT, one_of
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.budgets.models import BudgetExhausted
from sidecar.providers.proxy.models import JobNotRegistered, ProviderBrokeOff, ProviderTimeout, ProviderUnreachable
from sidecar.work.jobs.models import OnTimeout

_HEADERS = {
    "Sidecar-Budget": name("The budget to use, instead of the provider's."),
    "Sidecar-Priority": Parameter(PRIORITY | {"default": 5}, "The place in the budget's line.", 7),
    "Sidecar-Wait": Parameter(WAIT, "How long to wait for the budget, instead of the provider's `budget_wait`."),
    "Sidecar-Job": Parameter(FLAG | {"default": False}, "Register the job that the call creates."),
    "Sidecar-Job-Run": name("That job's `run`."),
    "Sidecar-Job-Type": Parameter(TYPE, "That job's `type`."),
    "Sidecar-Job-Sla": Parameter(DURATION, "That job's `sla`."),
    "Sidecar-Job-Deadline": Parameter(TIMEOUT, "That job's `deadline`."),
    "Sidecar-Job-On-Timeout": Parameter(one_of(OnTimeout), "That job's `on_timeout`."),
    **TRACING,
}


def _forward(method: str, has_body: bool) -> Operation:
    return Operation(
        f"{method} /v1/proxy/{{provider}}/{{path}}",
        f"proxy{method.title()}",
        f"Forward a {method} to a provider",
        {
            "2XX": Reply(
                "The provider's reply, streamed as it is.",
                raw="*/*",
                headers={"Sidecar-Job-Id": "With `Sidecar-Job`, the job's id, percent-encoded."},
            ),
            "default": Reply("The provider's error or redirect. It may have one of the statuses here too.", raw="*/*"),
        },
        note="Any method, query and body pass as they are, with no size limit and no retry. The sidecar adds the key, "
        "waits for the budget and settles it. Its own errors also have `error`, in the form that the SDKs read.",
        headers=_HEADERS,
        body=BYTES if has_body else None,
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
        takes_key=False,
        security=("bearer", "x-api-key", "x-goog-api-key"),
    )


AREA = Area(
    "proxy",
    "A provider's API under a shared budget. An SDK needs only another base URL.",
    {
        "provider": name("A configured provider.", "openai"),
        "path": Parameter(
            TEXT, "The path at the provider, with its slashes not encoded. It may be empty.", "v1/responses"
        ),
    },
    [_forward(method, method.startswith("P")) for method in ("GET", "POST", "PUT", "PATCH", "DELETE")],
)
