"""The variables that tell a command its delivery, and that send its model calls through the sidecar."""

import os
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from sidecar.cli.client import Client, segment
from sidecar.cli.output import Failure
from sidecar.core.formats.delivery_keys import delivery_key
from sidecar.core.formats.names import shown

# An SDK refuses to start without a key.
_ANY_KEY = "sidecar"


class _Sdk(NamedTuple):
    """The first variable of each list is always set. The others would win over it, so they are replaced if present."""

    urls: Sequence[str]
    keys: Sequence[str]
    version: str = ""  # which the SDK expects in its base URL


_OPENAI = _Sdk(["OPENAI_BASE_URL", "OPENAI_API_BASE"], ["OPENAI_API_KEY"], "/v1")
_SDKS = {
    "anthropic": _Sdk(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]),
    "gemini": _Sdk(["GOOGLE_GEMINI_BASE_URL"], ["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    "mistral": _Sdk(["MISTRAL_BASE_URL"], ["MISTRAL_API_KEY"], "/v1"),
    "replicate": _Sdk(["REPLICATE_BASE_URL"], ["REPLICATE_API_TOKEN"]),
}


class _Provider(Struct):
    name: str
    kind: str
    has_key: bool
    has_base_url: bool
    has_version: bool


class Environment:
    def __init__(self, client: Client, providers: Sequence[str], has_output: bool) -> None:
        """Asks the sidecar about each provider, and fails if the command could not reach one through it."""
        self._url = client.plain_url
        self._fixed = {"SIDECAR_URL": self._url}
        self._paths: dict[str, str] = {}  # by variable, after a delivery's `/proxy/`
        self._keys: list[str] = []  # the variables that get the delivery's key
        self._token = client.token
        self._proxy = "output/proxy" if has_output else "proxy"
        if providers and self._url.startswith("unix:"):
            raise Failure(
                "--proxy: an SDK's base URL cannot name a Unix socket."
                " Let the sidecar listen on a port too (SIDECAR_LISTEN), and give that as --url."
            )
        for name in dict.fromkeys(providers):
            self._add(client.call("GET", f"/v1/providers/{segment(name)}", into=_Provider))
        if providers:
            self._fixed |= _without_web_proxy(urlsplit(self._url).hostname or "")

    def of(self, delivery_id: str) -> dict[str, str]:
        proxy = f"{self._url}/v1/deliveries/{segment(delivery_id)}/{self._proxy}/"
        urls = {name: proxy + path for name, path in self._paths.items()}
        key = delivery_key(self._token.encode(), delivery_id) if self._token else _ANY_KEY
        return {**self._fixed, "SIDECAR_DELIVERY": delivery_id, **urls, **dict.fromkeys(self._keys, key)}

    def _add(self, provider: _Provider) -> None:
        sdk, name = _SDKS.get(provider.kind, _OPENAI), shown(provider.name)
        if not provider.has_base_url:
            raise Failure(f"--proxy: the provider {name} has no 'base_url' to forward to.")
        if other := self._paths.get(sdk.urls[0]):
            raise Failure(f"--proxy: {shown(other.partition('/')[0])} and {name} would both set {sdk.urls[0]}.")
        path = provider.name + ("" if provider.has_version else sdk.version)
        self._paths |= dict.fromkeys(_in_use(sdk.urls), path)

        own_key = next((it for it in sdk.keys if os.environ.get(it, "") not in ("", self._token)), None)
        if provider.has_key or not own_key:
            self._keys += _in_use(sdk.keys)
        elif self._token:
            raise Failure(
                f"--proxy: {own_key} cannot hold both the provider's key and one for the sidecar."
                f" Give the provider {name} its 'api_key' in the sidecar's settings, or unset {own_key}."
            )


def _in_use(variables: Sequence[str]) -> list[str]:
    return [variables[0], *filter(os.environ.get, variables[1:])]


def _without_web_proxy(host: str) -> dict[str, str]:
    """An SDK obeys HTTP_PROXY even for loopback, and would send its key there."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    return {} if exempt == "*" else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{host}".lstrip(","))
