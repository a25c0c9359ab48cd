"""A link's token: RUN.EXPIRY.SIGNATURE, with the run's id in base64 and the expiry in Unix milliseconds."""

import base64
import hmac
import re
from typing import NamedTuple, Self

from msgspec import Struct

from sidecar.core.errors import Forbidden
from sidecar.core.formats.fields import Timeout
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import check_name

NAME = "links"

LONGEST_SECONDS = 30 * 86400
_TOKEN = re.compile(r"([A-Za-z0-9_-]{2,342})\.([0-9]{1,16})\.[0-9a-f]{32}")


def no_longer_good() -> Forbidden:
    """The one answer for every cause, so that a stranger cannot ask which runs exist."""
    return Forbidden("This link is not valid: it has expired, has been revoked or is incomplete. Ask for a new one.")


class LinkRequest(Model):
    ttl: Timeout = Timeout(3600)
    """At most 30 days."""


class Signing(Struct):
    """What Redis keeps for all of a run's links; see `links.lua`."""

    secret: str
    created: int
    expires_at: int


class Token(NamedTuple):
    text: str
    run: str
    expires_at: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _TOKEN.fullmatch(text)):
            raise no_longer_good()
        try:
            return cls(text, check_name(base64.urlsafe_b64decode(parts[1] + "==").decode()), int(parts[2]))
        except ValueError:
            raise no_longer_good() from None

    def is_signed(self, secret: str) -> bool:
        # The whole text is compared, so that no other spelling of the same id or time passes.
        return hmac.compare_digest(self.text, sign(self.run, self.expires_at, secret))


def sign(run: str, expires_at: int, secret: str) -> str:
    claims = f"{base64.urlsafe_b64encode(run.encode()).decode().rstrip('=')}.{expires_at}"
    return f"{claims}.{hmac.digest(secret.encode(), claims.encode(), 'sha256')[:16].hex()}"
