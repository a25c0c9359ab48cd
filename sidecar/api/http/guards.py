"""Who may call the API. Above all, a web page must not be able to drive a sidecar."""

import hmac
from collections.abc import Callable
from urllib.parse import unquote

from aiohttp import web

from sidecar.api.operation import Operation
from sidecar.api.policy.rights import PUBLIC
from sidecar.core.errors import Forbidden, InvalidRequest, Unauthorized
from sidecar.core.formats.delivery_keys import delivery_key
from sidecar.core.formats.hosts import is_loopback_authority
from sidecar.core.formats.names import shown

# Where the providers' SDKs put their API key.
SDK_KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key", "api-key")

_NO_TOKEN_AS_KEY = "Give the SDK the sidecar's SIDECAR_API_TOKEN as its API key."


class Guard:
    def __init__(self, token: str | None, any_host: bool = False) -> None:
        self.set_token(token)
        # A page on a rebound DNS name is same-origin, and gives itself away only by its Host. A token stops it too.
        self._any_host = any_host or token is not None

    def set_token(self, token: str | None) -> None:
        self._token = token.encode() if token else None

    def check(self, request: web.Request, operation: Operation | None) -> None:
        """`operation` is None for a path or a method that has none, which needs the token too."""
        headers = request.headers
        host = headers.get("Host", "localhost")
        if not (self._any_host or is_loopback_authority(host)):
            raise Forbidden(f"The Host {shown(host)} is not loopback. Call localhost, or set SIDECAR_API_TOKEN.")
        origin = headers.get("Origin")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise Forbidden(f"The Origin {shown(origin)} is foreign, and web pages may not call a sidecar.")
        forwards = operation is not None and operation.forwards
        if operation is None or operation.needs is not PUBLIC:
            # An image tag sends no Origin, yet its GET could open a stream and so claim deliveries.
            if headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
                raise Forbidden("The request comes from a foreign origin, and web pages may not call a sidecar.")
            if self._token and forwards:
                is_token = self.token_test(request)
                if not any(is_token(headers.get(name, "")) for name in SDK_KEY_HEADERS):
                    raise Unauthorized(_NO_TOKEN_AS_KEY)
            elif not (operation and operation.has_own_token):
                self.check_token(headers.get("Authorization", ""))
        if not forwards:
            check_encoding(request.raw_path)

    def token_test(self, request: web.Request) -> Callable[[str], bool]:
        """Knows the API token, and the key of a delivery in a proxied call's path, alone or after "Bearer"."""
        tokens = [self._token] if self._token else []
        if self._token and (delivery_id := request.match_info.get("id")):
            tokens.append(delivery_key(self._token, delivery_id).encode())

        def is_token(value: str) -> bool:
            presented = (value[7:] if value[:7].lower() == "bearer " else value).strip().encode(errors="replace")
            return any(hmac.compare_digest(presented, token) for token in tokens)

        return is_token

    def check_token(self, authorization: str) -> None:
        if self._token:
            scheme, _, presented = authorization.partition(" ")
            matches = hmac.compare_digest(presented.strip().encode(errors="replace"), self._token)
            if not (matches and scheme.lower() == "bearer"):
                raise Unauthorized


def check_encoding(raw_path: str) -> None:
    if "%" in raw_path:
        try:
            unquote(raw_path, errors="strict")
        except UnicodeDecodeError:
            raise InvalidRequest("The URL's percent-encoding is not UTF-8.") from None
