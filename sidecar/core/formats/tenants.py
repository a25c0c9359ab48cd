"""The names of tenants."""

import hashlib
from contextlib import suppress
from typing import ClassVar, Self

import msgspec

from sidecar.core.formats.fields import Field, text
from sidecar.core.formats.names import check_name

_decode_text = msgspec.json.Decoder(str).decode


class TenantName(str, Field):
    schema: ClassVar[dict[str, object]] = {"type": ["string", "integer"], "minLength": 1}

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_name(str(value) if type(value) is int else text(value)))


def tenant_name(value: bytes) -> str | None:
    """For the JSON of an event's `tenant`. No value is refused, since released programs may send any."""
    if value in (b"null", b'""'):
        return None
    with suppress(ValueError, msgspec.DecodeError):
        return check_name(_decode_text(value) if value.startswith(b'"') else value.decode())
    return "#" + hashlib.blake2b(value, digest_size=16).hexdigest()
