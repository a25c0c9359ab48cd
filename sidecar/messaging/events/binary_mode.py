"""CloudEvents' binary HTTP mode: attributes in `ce-` headers, and the data as the body."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

import orjson
from msgspec import Raw

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import check_size, read_document
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.core.formats.names import shown
from sidecar.messaging.events.models import Event, event_from_attributes

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')


def is_binary_mode(headers: Mapping[str, str]) -> bool:
    has_attributes = "ce-type" in headers or "ce-specversion" in headers or "ce-id" in headers
    return has_attributes and not headers.get("Content-Type", "").lower().startswith("application/cloudevents")


def parse_binary_event(headers: Mapping[str, str], body: bytes) -> Event:
    fields = {name[3:].lower(): _attribute(name, value) for name, value in headers.items() if name[:3].lower() == "ce-"}
    if fields.keys() & {"data", "data_base64"}:
        raise InvalidRequest("In binary mode the data is the body, not a ce-data header.")
    if "artifacts" in fields:
        fields["artifacts"] = _as_list(orjson.loads(bytes(fields["artifacts"])))
    content_type = headers.get("Content-Type", "")
    if content_type:
        fields["datacontenttype"] = _attribute("Content-Type", content_type.replace("%", "%25"))
    check_size(len(body) + sum(len(name) + len(value) for name, value in fields.items()), "The event")
    event = event_from_attributes(fields)
    if body:
        event.data = _as_json(content_type.lower(), body)
        if event.data is None:
            event.attributes["data_base64"] = base64.b64encode(body).decode()
    return event


def _attribute(header: str, value: str) -> Raw:
    """As the HTTP binding has it: a quoted string is unquoted, and then percent-decoded once."""
    if quoted := _QUOTED.fullmatch(value):
        value = re.sub(r"\\(.)", r"\1", quoted[1])
    try:
        return Raw(orjson.dumps(unquote(value, errors="strict")))
    except (UnicodeDecodeError, TypeError):
        raise InvalidRequest(f"The header {shown(header)} is not percent-encoded UTF-8.") from None


def _as_list(text: str) -> Raw:
    """A header is text, so a list comes as a JSON array or with commas."""
    if text.lstrip().startswith("["):
        with suppress(InvalidRequest):
            return read_document(text.encode())
    return Raw(orjson.dumps([item.strip() for item in text.split(",") if item.strip()]))


def _as_json(content_type: str, body: bytes) -> bytes | None:
    """The body as the value of `data`, or None if only base64 keeps it whole."""
    media_type = content_type.partition(";")[0].strip()
    if media_type.endswith(("/json", "+json")):
        return bytes(read_document(body))
    if media_type in ("", "application/x-www-form-urlencoded"):  # which is what `curl -d` says of anything
        with suppress(InvalidRequest):
            return bytes(read_document(body))
    is_utf8 = "charset" not in content_type or "utf-8" in content_type or "ascii" in content_type
    if is_utf8 and (media_type.startswith("text/") or media_type.endswith(("/xml", "+xml"))):
        with suppress(UnicodeDecodeError):
            text = orjson.dumps(body.decode())
            # Escapes can grow text sixfold, past what the log takes.
            if len(text) <= max(len(body) * 3 // 2, VALUE_BYTES):
                return text
    return None
