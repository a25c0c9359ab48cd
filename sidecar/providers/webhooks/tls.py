"""TLS for the ingress listener."""

import ssl

from sidecar.api.http.tls import server_tls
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
    if (key or authority) and not certificate:
        raise SettingsError("SIDECAR_INGRESS_TLS_CERT must be set, along with the other TLS settings of the ingress")
    context = server_tls("SIDECAR_INGRESS_TLS", certificate, key)
    if context and authority:
        with loading_pem("SIDECAR_INGRESS_CLIENT_CA"):
            context.load_verify_locations(authority)
        context.verify_mode = ssl.CERT_OPTIONAL  # the other providers' senders have none
    return context
