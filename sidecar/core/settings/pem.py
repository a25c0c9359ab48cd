"""How a certificate or a key that cannot be loaded is reported."""

from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLError

from sidecar.core.errors import SettingsError


@contextmanager
def loading_pem(setting: str) -> Iterator[None]:
    try:
        yield
    except SSLError as error:
        raise SettingsError(f"{setting}: must be matching, unencrypted PEM ({error.reason or 'not PEM'})") from None
    except OSError as error:
        raise SettingsError(f"{setting}: cannot be read: {error.strerror}") from None
