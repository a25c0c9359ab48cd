"""Who may call the API. Above all, a web page must not be able to drive a sidecar."""

import hmac
from urllib.parse import unquote

from aiohttp import web

from sidecar.core.errors import Forbidden, InvalidRequest, Unauthorized
from sidecar.core.formats.hosts import is_loopback_authority
from sidecar.core.formats.names import shown

PROXY_PREFIX = "/v1/proxy/"
# Where the providers' SDKs put their API key.
SDK_KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key")

_NO_TOKEN_AS_KEY = "Give the SDK the sidecar's SIDECAR_API_TOKEN as its API key."


def is_proxied(request: web.Request) -> bool:
    return request.path.startswith(PROXY_PREFIX)


class Guard:
    def __init__(self, token: str | None, any_host: bool = False) -> None:
        self.set_token(token)
        # A page on a rebound DNS name is same-origin, and gives itself away only by its Host. A token stops it too.
        self._any_host = any_host or token is not None

    def set_token(self, token: str | None) -> None:
        self._token = token.encode() if token else None

    def check(self, request: web.Request) -> None:
        headers = request.headers
        host = headers.get("Host", "localhost")
        if not (self._any_host or is_loopback_authority(host)):
            raise Forbidden(f"The Host {shown(host)} is not loopback. Call localhost, or set SIDECAR_API_TOKEN.")
        origin = headers.get("Origin")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise Forbidden(f"The Origin {shown(origin)} is foreign, and web pages may not call a sidecar.")
        proxied = is_proxied(request)
        if request.path.startswith("/v1"):
            # An image tag sends no Origin, yet its GET could open a stream and so claim deliveries.
            if headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
                raise Forbidden("The request comes from a foreign origin, and web pages may not call a sidecar.")
            # An artifact's URL has a token of its own, and is good at sidecars whose API token its holder lacks.
            is_download = request.method in ("GET", "HEAD") and request.path.startswith("/v1/artifacts/")
            if self._token and proxied:
                if not any(self.is_token(headers.get(name, "")) for name in SDK_KEY_HEADERS):
                    raise Unauthorized(_NO_TOKEN_AS_KEY)
            elif self._token and not is_download:
                self._check_token(self._token, headers.get("Authorization", ""))
        if "%" in request.raw_path and not proxied:
            try:
                unquote(request.raw_path, errors="strict")
            except UnicodeDecodeError:
                raise InvalidRequest("The URL's percent-encoding is not UTF-8.") from None

    def is_token(self, value: str) -> bool:
        """Whether this is the API token, alone or after "Bearer"."""
        if self._token is None:
            return False
        presented = value[7:] if value[:7].lower() == "bearer " else value
        return hmac.compare_digest(presented.strip().encode(errors="replace"), self._token)

    @staticmethod
    def _check_token(token: bytes, authorization: str) -> None:
        scheme, _, presented = authorization.partition(" ")
        matches = hmac.compare_digest(presented.strip().encode(errors="replace"), token)
        if not (matches and scheme.lower() == "bearer"):
            raise Unauthorized
