"""TLS for the listeners that face the internet."""

import ssl
from collections.abc import Callable
from pathlib import Path

from sidecar.core.settings import Settings, SettingsError
from sidecar.core.settings.pem import loading_pem

ReadTls = Callable[[Settings], ssl.SSLContext | None]


def server_tls(prefix: str, certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """`prefix` is that of the two settings, such as SIDECAR_INGRESS_TLS."""
    if not certificate:
        if key:
            raise SettingsError(f"{prefix}_CERT must be set, along with {prefix}_KEY")
        return None
    # Not the default context, which would also trust client certificates from every public authority.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with loading_pem(f"{prefix}_CERT and {prefix}_KEY"):
        context.load_cert_chain(certificate, key, password="")
    return context


def public_tls(settings: Settings) -> ssl.SSLContext | None:
    return server_tls("SIDECAR_PUBLIC_TLS", settings.public_tls_cert, settings.public_tls_key)


def keep_current(listening: ssl.SSLContext, read: ReadTls) -> Callable[[Settings], None]:
    """Returns what reads the certificate anew. A listener keeps its context, so each handshake is moved on."""
    latest = listening

    def renew(settings: Settings) -> None:
        nonlocal latest
        latest = read(settings) or latest

    listening.sni_callback = lambda connection, _name, _context: setattr(connection, "context", latest)
    return renew
