"""Reading a request: its body, path, query and idempotency key."""

import asyncio
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import Raw
from yarl import URL

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.fields import Wait
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_ITEMS, REQUEST_BYTES
from sidecar.core.formats.models import M, Model, decode
from sidecar.core.formats.names import check_name, digest, shown, unknown

T = TypeVar("T")

# aiohttp's own pattern for a path variable leaves out braces, which a name may have.
NAME = "{name:[^/]+}"

_TOO_LARGE = f"The request is over the size limit of {REQUEST_BYTES} bytes (16 MiB); send it in parts."
_BODY_SECONDS = 30
_NO_QUERY = URL().query
_WHOLE_NUMBER = re.compile(r"[0-9]{1,16}")


class NoFields(Model):
    pass


async def read_bytes(request: web.Request) -> bytes:
    if not request.body_exists:
        return b""
    if (request.content_length or 0) > REQUEST_BYTES:
        raise TooLarge(_TOO_LARGE)
    try:
        if request.content.is_eof():
            return await request.read()
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise InvalidRequest(f"The body did not arrive whole within {_BODY_SECONDS} s.") from None
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(_TOO_LARGE) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise InvalidRequest("The body cannot be read as its Content-Encoding or Transfer-Encoding says.") from None


async def read_json(request: web.Request) -> Raw:
    return read_document(await read_bytes(request))


async def read_model(request: web.Request, model: type[M], *query_parameters: str) -> M:
    """The body. The query string may have only these parameters."""
    Query(request, *query_parameters)
    return decode(model, await read_json(request))


def checked(what: str, check: Callable[[str], T], value: str) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise InvalidRequest(f"{what}: {error}.") from None


def path_name(request: web.Request) -> str:
    return checked("The name in the path", check_name, request.match_info["name"])


def idempotency_key(request: web.Request) -> str | None:
    key = request.headers.get("Idempotency-Key")
    return checked("The Idempotency-Key header", check_name, key) if key else None


def receipt(request: web.Request) -> str | None:
    """What a repeat of this request is known by. `Scripts` adds the agent."""
    key = idempotency_key(request)
    return digest(request.method, request.rel_url.path_safe, key) if key else None


class Query:
    """The query string. An unknown parameter is refused, and an empty one has its default."""

    def __init__(self, request: web.Request, *known: str) -> None:
        self._values = request.query if request.rel_url.raw_query_string else _NO_QUERY
        for name in self._values:
            if name not in known:
                raise InvalidRequest(unknown("query parameter", name, known))

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        values = self._values.getall(name, ())
        if len(values) > 1:
            raise InvalidRequest(f"The query parameter '{name}' is given {len(values)} times; give it once.")
        return checked(f"The query parameter '{name}'", parse, values[0]) if values and values[0] else None

    def items(self, name: str, parse: Callable[[str], T]) -> list[T]:
        """A list, given with commas or by repeating the parameter."""
        items = (item.strip() for value in self._values.getall(name, ()) for item in value.split(","))
        return [checked(f"The query parameter '{name}'", parse, item) for item in items if item]

    def name(self, name: str) -> str | None:
        return self.get(name, check_name)

    def prefix(self) -> str:
        return self.get("prefix", _parse_prefix) or ""

    def wait(self) -> float:
        return self.get("wait", parse_wait) or 0

    def count(self, name: str, default: int) -> int:
        return self.get(name, _parse_count) or default

    def limit(self) -> int:
        return self.count("limit", PAGE_ITEMS)

    def after_name(self) -> str:
        """The cursor of a list that `page_by_name` renders."""
        return self.get("cursor", _name_in_cursor) or ""

    def cursor(self) -> int:
        return self.get("cursor", parse_cursor) or 0


def parse_cursor(text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise ValueError(f"{shown(text)} is not a cursor from an earlier reply")
    return int(text)


parse_wait = lru_cache(maxsize=64)(Wait.parse)


def parse_flag(text: str) -> bool:
    flags = {"true": True, "1": True, "false": False, "0": False}
    if text.strip().lower() not in flags:
        raise ValueError("must be true or false")
    return flags[text.strip().lower()]


def _parse_prefix(text: str) -> str:
    check_name(text.replace(".", "_"))  # a name may begin with dots, although it may not be "." or ".."
    return text


def _name_in_cursor(cursor: str) -> str:
    try:
        return bytes.fromhex(cursor).decode()
    except ValueError:
        raise ValueError(f"{shown(cursor)} is not a cursor from an earlier reply") from None


def _parse_count(text: str) -> int:
    if not (_WHOLE_NUMBER.fullmatch(text.strip()) and 1 <= int(text) <= BATCH_ITEMS):
        raise ValueError(f"must be a whole number from 1 to {BATCH_ITEMS}, not {shown(text)}")
    return int(text)
