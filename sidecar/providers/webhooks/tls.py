"""TLS for the ingress listener."""

import ssl
from collections.abc import Callable

from sidecar.core.formats.names import shown
from sidecar.core.settings import Settings, SettingsError
from sidecar.core.settings.pem import loading_pem
from sidecar.providers.provider import Providers
from sidecar.providers.settings import Auth


def ingress_tls(settings: Settings, providers: Providers) -> ssl.SSLContext | None:
    certificate, key, authority = settings.ingress_tls_cert, settings.ingress_tls_key, settings.ingress_client_ca
    for provider in providers:
        if provider.settings.auth is Auth.MTLS and not authority:
            raise SettingsError(f"SIDECAR_INGRESS_CLIENT_CA must be set, since {shown(provider.name)} has auth 'mtls'")
    if not certificate:
        if key or authority:
            raise SettingsError(
                "SIDECAR_INGRESS_TLS_CERT must be set, along with the other TLS settings of the ingress"
            )
        return None
    # Not the default context, which would also trust client certificates from every public authority.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with loading_pem("SIDECAR_INGRESS_TLS_CERT and SIDECAR_INGRESS_TLS_KEY"):
        context.load_cert_chain(certificate, key, password="")
    if authority:
        with loading_pem("SIDECAR_INGRESS_CLIENT_CA"):
            context.load_verify_locations(authority)
        context.verify_mode = ssl.CERT_OPTIONAL  # the other providers' senders have none
    return context


def keep_current(listening: ssl.SSLContext, providers: Providers) -> Callable[[Settings], None]:
    """Returns what reads the certificate anew. A listener keeps its context, so each handshake is moved on."""
    latest = listening

    def renew(settings: Settings) -> None:
        nonlocal latest
        latest = ingress_tls(settings, providers) or latest

    listening.sni_callback = lambda connection, _name, _context: setattr(connection, "context", latest)
    return renew
