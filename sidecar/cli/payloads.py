"""Turning what a person or a command wrote into a payload, without changing it."""

import codecs
import os
import sys

import msgspec
from msgspec import Raw

from sidecar.cli.output import Failure


def as_json(content: bytes) -> Raw:
    """Raises ValueError, with the cause, unless `content` is one JSON value."""
    content = content.removeprefix(codecs.BOM_UTF8).strip()
    try:
        content.decode()
        return msgspec.json.decode(content, type=Raw)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error).removeprefix("JSON is malformed: ")) from None


def read_payload(argument: str, is_text: bool = False) -> Raw | bytes:
    """JSON if it parses, else the bytes; "-" is stdin. Raises ValueError for what only looks like JSON."""
    content = sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)
    if not is_text:
        try:
            return as_json(content)
        except ValueError:
            # Most likely a slip in quoting, which whoever reads it would be the first to notice.
            if content.lstrip().startswith((b"{", b"[")):
                raise
    return content


def as_text(content: bytes, what: str) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise Failure(f"{what} must be UTF-8 text.") from None


def present(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
