"""URIs: those of artifacts, and an event's source."""

import re
from functools import lru_cache
from urllib.parse import quote

from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.names import shown

ARTIFACT_PREFIX = "artifact://"

URI_BYTES = 2048
URI_GRAMMAR = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x1f\x7f]+")
_ARTIFACT = re.compile(r"artifact://([0-9a-f]{64})")
_CHARACTER = r"(?:[\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})"
_SCHEME = r"(?:[A-Za-z][A-Za-z0-9+.-]*:|(?![^/?#]*:))"  # without one, the first segment may have no colon
_AUTHORITY = r"(?://[\w.~-]*(?::\d*)?(?![^/?#])|(?!//))"
_REFERENCE = re.compile(rf"{_SCHEME}{_AUTHORITY}{_CHARACTER}*(?:#{_CHARACTER}*)?", re.ASCII)


@lru_cache(maxsize=64)
def source_of(agent: str) -> str:
    """CloudEvents wants a URI reference. A name that is one stays as it is."""
    return agent if _REFERENCE.fullmatch(agent) else quote(agent, safe="")


def sha_in(uri: str) -> str | None:
    """The hash that names one of the namespace's own artifacts; None for any other URI."""
    match = _ARTIFACT.fullmatch(uri)
    return match[1] if match else None


def parse_uris(value: object) -> list[str]:
    """In order, each once."""
    if not (isinstance(value, list) and all(isinstance(uri, str) for uri in value)):
        raise ValueError('must be a list of URIs, such as ["artifact://<sha256>"]')
    if len(value) > BATCH_ITEMS:
        raise ValueError(f"may have {BATCH_ITEMS} URIs, not {len(value)}")
    for uri in value:
        if not URI_GRAMMAR.fullmatch(uri) or len(uri.encode()) > URI_BYTES:
            raise ValueError(f"{shown(uri)} is not a URI with a scheme, of at most {URI_BYTES} bytes")
        if uri.lower().startswith("artifact:") and not sha_in(uri):
            raise ValueError(f"{shown(uri)} is not artifact:// and 64 lower-case hex digits; use an upload's 'uri'")
    return list(dict.fromkeys(value))
