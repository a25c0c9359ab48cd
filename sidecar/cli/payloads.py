"""Turning what a person or a command wrote into a payload, without changing it."""

import codecs

import msgspec
from msgspec import Raw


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
