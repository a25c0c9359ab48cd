"""Hands the secrets to those who use them, and again whenever their files change."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import SecretStr

from sidecar.core import timing
from sidecar.core.formats.paths import cannot_read
from sidecar.core.logins import Login, Tls, read_credentials
from sidecar.core.redis.servers import check_options
from sidecar.core.settings import Settings, SettingsError
from sidecar.core.settings.loading import secret_files, with_current_secrets
from sidecar.core.settings.pem import loading_pem

log = logging.getLogger(__name__)


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def nats_login(settings: Settings) -> Login:
    tls = _tls("NATS", Tls(settings.nats_tls_ca, settings.nats_tls_cert, settings.nats_tls_key))
    if settings.nats_user and not settings.nats_password:
        raise SettingsError("SIDECAR_NATS_PASSWORD must be set, along with SIDECAR_NATS_USER")
    try:
        if settings.nats_credentials:
            read_credentials(settings.nats_credentials)
    except OSError as error:
        raise SettingsError(f"SIDECAR_NATS_CREDENTIALS: {cannot_read(str(settings.nats_credentials), error)}") from None
    except ValueError as error:
        raise SettingsError(f"SIDECAR_NATS_CREDENTIALS: {error}") from None
    password, token = reveal(settings.nats_password), reveal(settings.nats_token)
    return Login(reveal(settings.nats_url) or "", settings.nats_user, password, token, settings.nats_credentials, tls)


def redis_login(settings: Settings) -> Login | None:
    url = reveal(settings.redis_url)
    if url is None:
        return None
    tls = _tls("REDIS", Tls(settings.redis_tls_ca, settings.redis_tls_cert, settings.redis_tls_key))
    if any(tls) and not url.lower().startswith("rediss"):
        raise SettingsError(
            "SIDECAR_REDIS_URL must begin with rediss, or the SIDECAR_REDIS_TLS settings have no effect"
        )
    login = Login(url, settings.redis_user, reveal(settings.redis_password), tls=tls)
    try:
        check_options(login)
    except ValueError as error:
        raise SettingsError(f"SIDECAR_REDIS_URL: {error}") from None
    return login


def _tls(backend: str, tls: Tls) -> Tls:
    prefix = f"SIDECAR_{backend}_TLS"
    if tls.key and not tls.cert:
        raise SettingsError(f"{prefix}_CERT must be set, along with {prefix}_KEY")
    for setting, part in ((f"{prefix}_CA", Tls(ca=tls.ca)), (f"{prefix}_CERT and _KEY", tls._replace(ca=None))):
        if any(part):
            with loading_pem(setting):
                part.context()
    return tls


class Rotation:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._files = secret_files(settings)
        self._users: list[Callable[[Settings], None]] = []

    def add(self, renew: Callable[[Settings], None], files: Iterable[Path | None] = ()) -> None:
        """`renew` raises SettingsError, and changes nothing, if what it reads is of no use."""
        self._users.append(renew)
        self._files += filter(None, files)

    async def run(self) -> None:
        # The first look renews too, since a file may have changed while the process started.
        seen: object = None
        while self._files:
            await asyncio.sleep(timing.SECRET_CHECK_SECONDS)
            if (current := [_version(path) for path in self._files]) != seen:
                if self.run_once() and seen is not None:
                    log.info("the secrets' files have been read again")
                seen = current

    def run_once(self) -> bool:
        problems = []
        for renew in (self._reread, *self._users):
            try:
                renew(self._settings)
            except SettingsError as error:
                problems.append(str(error))
        for problem in problems:
            log.warning("a changed secret is of no use, so the one before stays in force", extra={"reason": problem})
        return not problems

    def _reread(self, settings: Settings) -> None:
        self._settings = with_current_secrets(settings)


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
