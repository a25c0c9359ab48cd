"""The providers that this sidecar is configured with."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from sidecar.core.errors import NotFound, SidecarError
from sidecar.core.formats.models import convert
from sidecar.core.formats.names import shown, unknown
from sidecar.core.settings import SettingsError
from sidecar.providers.adapter import JobKind
from sidecar.providers.adapters import adapter_for
from sidecar.providers.adapters.generic import metered
from sidecar.providers.prices import Prices
from sidecar.providers.settings import Kind, ProviderSettings

# It becomes a token of event types.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SECRET_HEADER = re.compile("auth|key|secret|token|cookie", re.IGNORECASE)
_VERSION = re.compile(r"/v[0-9][a-z0-9]*")
_SHORTEST_SECRET = 8  # a shorter one would be found in innocent text


class Provider:
    def __init__(self, name: str, settings: ProviderSettings) -> None:
        self.name = name
        self.settings = settings
        self.adapter = metered(adapter_for(settings), settings)
        self.base_url = settings.base_url or self.adapter.base_url
        self.prices = Prices(settings, self.base_url)
        kinds = [kind.name for kind in self.adapter.kinds]
        for kind in settings.status_paths.keys() - kinds:
            raise ValueError(f"'status_paths': {unknown('kind of job', kind, kinds)}")

    def url(self, path: str) -> URL:
        """`path` begins with a slash, and is sent as it is."""
        return URL(f"{self.base_url}{path}", encoded=True)

    @property
    def has_version(self) -> bool:
        return any(_VERSION.fullmatch(f"/{part}") for part in URL(self.base_url or "").parts)

    def status_path(self, kind: JobKind) -> str | None:
        """A vendor's own path begins with a version, which gives way to one at the end of `base_url`."""
        is_vendors = self.settings.kind is not Kind.GENERIC and kind.name not in self.settings.status_paths
        if kind.status_path and is_vendors and _VERSION.fullmatch("/" + self.url("").name):
            return _VERSION.sub("", kind.status_path, count=1)
        return kind.status_path

    def own_headers(self) -> dict[str, str]:
        """The key, and the headers from the settings."""
        key, chosen = self.settings.api_key, self.settings.api_key_header
        names = ((chosen,) if chosen else self.adapter.key_headers) if key else ()
        with_key = {str(name): f"Bearer {key}" if name.lower() == "authorization" else str(key) for name in names}
        return self.settings.headers | with_key

    def redact(self, text: str, shortest: int = _SHORTEST_SECRET) -> str:
        """For whatever the provider says that is stored or logged: some repeat the key that they refuse."""
        in_headers = (value for name, value in self.settings.headers.items() if _SECRET_HEADER.search(name))
        for secret in (self.settings.api_key or "", *(value.rpartition(" ")[2] for value in in_headers)):
            if len(secret) >= shortest:
                for form in {secret, secret.replace("/", r"\/"), quote(secret), quote(secret, safe="")}:
                    text = text.replace(form, "[key]")
        return text

    def redact_body(self, body: bytes, shortest: int = _SHORTEST_SECRET) -> bytes:
        return self.redact(body.decode("latin-1"), shortest).encode("latin-1")


class Providers:
    def __init__(self, table: Mapping[str, object]) -> None:
        self.by_name: dict[str, Provider] = {}
        for name, values in table.items():
            try:
                if not _NAME.fullmatch(name):
                    raise ValueError("a provider's name is up to 64 letters, digits, '_' and '-'")
                self.by_name[name] = Provider(name, convert(ProviderSettings, values))
            except (SidecarError, ValueError) as error:
                raise SettingsError(f"SIDECAR_PROVIDERS: {shown(name)}: {error}") from None

    def __iter__(self) -> Iterator[Provider]:
        return iter(self.by_name.values())

    def secret_files(self) -> list[Path]:
        listed = (path for it in self for path in (it.settings.api_key_file, it.settings.webhook_secret_file))
        return [Path(path.strip()).expanduser() for path in listed if path]

    def take_secrets_of(self, fresh: "Providers") -> None:
        for provider, newer in zip(self, fresh, strict=True):
            provider.settings.api_key = newer.settings.api_key
            provider.settings.webhook_secret = newer.settings.webhook_secret

    def named(self, name: str, refusal: type[SidecarError] = NotFound) -> Provider:
        if provider := self.by_name.get(name):
            return provider
        known = f"only {', '.join(self.by_name)}" if self.by_name else "nor any other"
        raise refusal(f"This sidecar has no provider {shown(name)}, {known}. See SIDECAR_PROVIDERS.")
