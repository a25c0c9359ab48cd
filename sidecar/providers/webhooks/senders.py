"""Is a webhook from its provider? Every comparison with a secret takes constant time."""

import binascii
import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sidecar.core.errors import Unauthorized
from sidecar.core.formats.signatures import SECRET_PREFIX, key_of, signature
from sidecar.providers.settings import Auth, HmacStyle, ProviderSettings

_SECONDS = re.compile(r"[0-9]{1,12}")
_WRONG = "The signature matches none of this provider's secrets."


class Webhook(NamedTuple):
    headers: Mapping[str, str]
    body: bytes
    certificate: Mapping[str, Any] | None = None  # the client's, if TLS has verified one


class Sender:
    """Checks one provider's webhooks. Raises ValueError for settings that cannot work."""

    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._keys = [secret.encode() for secret in settings.webhook_secrets]
        if settings.auth is Auth.STANDARD:
            self._keys = [key for secret in settings.webhook_secrets for key in _standard_keys(secret)]

    def check_headers(self, webhook: Webhook) -> None:
        """As much as can be checked before the body is read."""
        if self._settings.auth is Auth.MTLS:
            self._check_certificate(webhook.certificate)
        elif not self._keys:
            raise Unauthorized("This provider has no webhook_secret here, so no webhook can be verified.")
        elif self._settings.auth is Auth.BEARER:
            self._check_bearer(webhook.headers)

    def check(self, webhook: Webhook, now: float) -> None:
        self.check_headers(webhook)
        if self._settings.auth is Auth.STANDARD:
            self._check_standard(webhook, now)
        elif self._settings.auth is Auth.HMAC and self._settings.hmac_style is HmacStyle.STRIPE:
            self._check_stripe(webhook, now)
        elif self._settings.auth is Auth.HMAC:
            self._check_github(webhook)

    def _check_standard(self, webhook: Webhook, now: float) -> None:
        family = "svix" if "svix-id" in webhook.headers and "webhook-id" not in webhook.headers else "webhook"
        sent_id, seconds, listed = (
            _header(webhook.headers, f"{family}-{it}") for it in ("id", "timestamp", "signature")
        )
        self._check_time(seconds, now)
        expected = [signature(key, sent_id, seconds, webhook.body) for key in self._keys]
        _require_match(expected, _values(listed.split(), "v1,"), _WRONG)

    def _check_stripe(self, webhook: Webhook, now: float) -> None:
        entries = _header(webhook.headers, self._settings.signature_header or "Stripe-Signature").split(",")
        seconds = next(iter(_values(entries, "t=")), "")
        self._check_time(seconds, now)
        expected = map(binascii.hexlify, self._signatures(f"{seconds}.".encode() + webhook.body))
        _require_match(expected, map(str.lower, _values(entries, "v1=")), _WRONG)

    def _check_github(self, webhook: Webhook) -> None:
        presented = _header(webhook.headers, self._settings.signature_header or "X-Hub-Signature-256")
        expected = map(binascii.hexlify, self._signatures(webhook.body))
        _require_match(expected, [presented.lower().removeprefix("sha256=")], _WRONG)

    def _check_bearer(self, headers: Mapping[str, str]) -> None:
        token = re.sub(r"(?i)^bearer +", "", _header(headers, self._settings.signature_header or "Authorization"))
        _require_match(self._keys, [token], "The token is none of this provider's secrets.")

    def _check_certificate(self, certificate: Mapping[str, Any] | None) -> None:
        if not certificate:
            raise Unauthorized("This provider's webhooks need a client certificate.")
        names = {name for _, name in certificate.get("subjectAltName", ())}
        names |= {name for part in certificate.get("subject", ()) for field, name in part if field == "commonName"}
        if self._settings.client_names and names.isdisjoint(self._settings.client_names):
            raise Unauthorized("The client certificate has none of this provider's client_names.")

    def _check_time(self, seconds: str, now: float) -> None:
        window = self._settings.replay_window
        if not (_SECONDS.fullmatch(seconds) and abs(now - int(seconds)) <= window):
            raise Unauthorized(f"The webhook's timestamp must be Unix seconds within {window:g} s of now.")

    def _signatures(self, content: bytes) -> list[bytes]:
        return [hmac.digest(key, content, "sha256") for key in self._keys]


def _standard_keys(secret: str) -> list[bytes]:
    """Senders disagree on whether a secret without the prefix is base64 or plain text."""
    keys = [key] if (key := key_of(secret)) else []
    if not secret.startswith(SECRET_PREFIX):
        return [*keys, secret.encode()]
    if not keys:
        raise ValueError(f"'webhook_secret': what follows {SECRET_PREFIX} must be base64, and not empty")
    return keys


def _header(headers: Mapping[str, str], name: str) -> str:
    if value := headers.get(name, "").strip(" \t"):  # what else Python takes for white space is signed
        return value
    raise Unauthorized(f"The header {name} is missing.")


def _values(entries: list[str], prefix: str) -> list[str]:
    return [entry.removeprefix(prefix) for entry in map(str.strip, entries) if entry.startswith(prefix)]


def _bytes(header_text: str) -> bytes:
    return header_text.encode(errors="surrogateescape")


def _require_match(expected: Iterable[bytes], presented: Iterable[str], complaint: str) -> None:
    # Hashed, so that not even a secret's length shows in the time.
    ours = [hashlib.sha256(value).digest() for value in expected]
    theirs = [hashlib.sha256(_bytes(value)).digest() for value in presented]
    if not sum(hmac.compare_digest(one, other) for one in ours for other in theirs):
        raise Unauthorized(complaint)
