"""What the user hands to a run or a step, with its payloads unchanged."""

import secrets
import sys
from pathlib import Path

import msgspec
from msgspec import Raw

from sidecar.cli.output import Failure
from sidecar.cli.payloads import as_json, as_text, read_payload


def read_run(path: str, run_id: str | None) -> dict[str, object]:
    """It always has an id, so that a submission in doubt can be repeated."""
    where = "The input" if path == "-" else path
    try:
        document = as_json(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise Failure(f"{where} is not valid JSON: {error}.") from None
    try:
        fields = msgspec.json.decode(document, type=dict[str, Raw])
    except msgspec.DecodeError:
        raise Failure(f'{where} must be a JSON object, such as {{"tasks": {{"a": {{"to": "writer"}}}}}}.') from None
    if run_id or fields.get("id", Raw(b"null")) == Raw(b"null"):
        return {**fields, "id": run_id or secrets.token_hex(8)}
    return {**fields}


def read_value(argument: str, flag: str) -> Raw | str:
    try:
        payload = read_payload(argument)
    except ValueError as error:
        raise Failure(f"{flag} is not valid JSON: {error}. To send it as text, make it a JSON string.") from None
    return payload if isinstance(payload, Raw) else as_text(payload, flag)
