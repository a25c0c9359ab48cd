"""A provider's JSON, on its way into a job's event."""

import json
from contextlib import suppress

import msgspec

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.limits import NESTING, VALUE_BYTES
from sidecar.core.log.log import Log
from sidecar.work.jobs.models import Finding, News

# A payload ends up two levels down, in the data of an event.
PAYLOAD_NESTING = NESTING - 2
_ENVELOPE_BYTES = 8 * 1024
_STATUS_CHARACTERS = 100

# A number that fits no float is still valid JSON.
_decode = msgspec.json.Decoder(float_hook=float).decode


def parse_payload(body: bytes) -> tuple[str, object]:
    """Its text as it was sent, and its value. Raises ValueError with the reason."""
    try:
        text = bytes(read_document(body, PAYLOAD_NESTING))
        return text.decode(), _decode(text)
    except (InvalidRequest, msgspec.DecodeError) as error:
        raise ValueError(str(error)) from None


def parse_leniently(body: bytes) -> tuple[str | None, object]:
    """Without the text, if it has what no event may: NaN, say, or half a character in a model's logs."""
    try:
        return parse_payload(body)
    except ValueError:
        with suppress(ValueError, RecursionError):
            return None, json.loads(body.decode("utf-8-sig", "replace"), strict=False, parse_int=str)
        raise


def news_of(finding: Finding, via: str, payload: str | None, log: Log) -> News:
    """A job ends even if its payload is unfit for an event."""
    fits = payload is not None and len(payload.encode()) <= min(VALUE_BYTES, log.largest_entry) - _ENVELOPE_BYTES
    status = finding.status[:_STATUS_CHARACTERS].encode(errors="replace").decode()
    return News(via, status, finding.outcome, finding.failed_items, payload if finding.outcome and fits else None)
