"""Which headers cross the proxy."""

import re
from collections.abc import Callable

from multidict import CIMultiDict, CIMultiDictProxy

from sidecar.api.http.guards import SDK_KEY_HEADERS
from sidecar.api.http.inflating import READABLE_CODINGS
from sidecar.providers.provider import Provider

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")  # aiohttp reads such a header, but refuses to write it
_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    listed = {name.strip().lower() for value in headers.getall("Connection", ()) for name in value.split(",")}
    dropped = _HOP_BY_HOP | listed
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if (lower := name.lower()) not in dropped and not lower.startswith("sidecar-") and not _CONTROL.search(value)
    )


def for_provider(
    provider: Provider, sent: CIMultiDictProxy[str], is_token: Callable[[str], bool], reads_reply: bool
) -> CIMultiDict[str]:
    headers = CIMultiDict((name, value) for name, value in end_to_end(sent).items() if not is_token(value))
    for name in ("Host", "Expect", *(SDK_KEY_HEADERS if provider.settings.api_key else ())):
        headers.popall(name, None)
    headers.update(provider.own_headers())
    if reads_reply and "Accept-Encoding" in headers:
        _offer_only_readable_codings(headers)
    return headers


def _offer_only_readable_codings(headers: CIMultiDict[str]) -> None:
    """An SDK offers Brotli or Zstandard whenever their packages are installed, which would hide every usage."""
    offers = [offer.strip() for value in headers.getall("Accept-Encoding") for offer in value.split(",")]
    readable = [offer for offer in offers if offer.partition(";")[0].strip().lower() in READABLE_CODINGS]
    if readable != offers:
        headers["Accept-Encoding"] = ", ".join(readable) or "identity"
