"""/v1/providers"""

from typing import Annotated

from sidecar.api.openapi.shapes import about, record, word
from sidecar.api.openapi.values import NAME
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Param
from sidecar.core.errors import NotFound
from sidecar.providers.provider import Providers
from sidecar.providers.settings import Kind
from sidecar.work.jobs.models import PROVIDERS

_PROVIDER = record(
    name="openai",
    kind=word(*(it.value for it in Kind)),
    has_key=about(True, "The sidecar adds the provider's key."),
    has_base_url=about(True, "Calls can be forwarded."),
    has_version=about(False, "Its `base_url` has a segment such as `/v1`."),
)

operations = Operations(Tag("providers", "The providers that this sidecar is configured with."), gate=Requires.NOTHING)


@operations(
    "GET /v1/providers/{provider}",
    "getProvider",
    ok(_PROVIDER),
    needs=PROVIDERS.of("provider"),
    viewers=True,
    errors=[NotFound],
)
async def show(providers: Providers, provider: Annotated[str, Param(NAME, "Its name.", "openai")]) -> object:
    """Show what it takes to point an SDK at a provider."""
    it = providers.named(provider)
    return {
        "name": it.name,
        "kind": it.settings.kind.value,
        "has_key": bool(it.settings.api_key),
        "has_base_url": bool(it.base_url),
        "has_version": it.has_version,
    }
