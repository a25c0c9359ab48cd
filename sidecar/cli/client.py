"""The API, over the standard library's HTTP client: it loads in milliseconds and ignores proxy variables."""

import http.client
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Raw

from sidecar.cli.locating import find_token, find_url
from sidecar.cli.output import Failure
from sidecar.core.formats.limits import BATCH_ITEMS

# A sidecar answers within 3 s even while its backends are away.
TIMEOUT_SECONDS = 10.0

T = TypeVar("T")
Query = Mapping[str, object]


class Outage(Failure):
    """The call may succeed if it is repeated, and may have taken effect already."""


class Unreachable(Outage):
    """No connection was made, so nothing was sent."""


class Refused(Failure):
    def __init__(self, detail: str, status: int, code: str) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code


class Reply(NamedTuple):
    status: int
    body: bytes


class _Problem(msgspec.Struct):
    code: str
    detail: str


def segment(name: str) -> str:
    return quote(name, safe="", errors="surrogateescape")


def target_of(path: str, query: Query | None) -> str:
    given = {name: value for name, value in (query or {}).items() if value is not None}
    return path + (f"?{urlencode(given, doseq=True, errors='surrogateescape')}" if given else "")


class Client:
    """Each call has a connection of its own, so threads can share a client and a restart leaves nothing stale."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._socket_path = self._prefix = ""
        self.url = url
        self.token = token
        if url.startswith("unix:"):
            self._socket_path = str(Path(url.removeprefix("unix:").removeprefix("//")).expanduser())
            return
        with suppress(ValueError, http.client.InvalidURL):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
                self._scheme, self._authority = parts.scheme, parts.netloc
                self._prefix = quote(parts.path.rstrip("/"), safe="/%")
                self._connection(TIMEOUT_SECONDS)
                return
        # The message never repeats the URL, which may hold a password.
        raise Failure("SIDECAR_URL (or --url) must be like http://127.0.0.1:7400 or unix:/path/to/socket")

    @classmethod
    def find(cls, url: str | None) -> Self:
        return cls(url or find_url(), find_token())

    @property
    def plain_url(self) -> str:
        """For another process: with a scheme, with no final slash, and good in any working directory."""
        if self._socket_path:
            return f"unix:{Path(self._socket_path).absolute()}"
        return f"{self._scheme}://{self._authority}{self._prefix}"

    def exchange(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT_SECONDS,
        on_sent: Callable[[socket.socket], None] | None = None,
        on_event: Callable[[bytes], None] | None = None,
    ) -> Reply:
        """Any reply, whatever its status. `key` is the Idempotency-Key. `on_event` gets each event of a stream."""
        target = self._prefix + target_of(path, query)
        headers = {**self._headers, **(headers or {}), **({"Idempotency-Key": key} if key else {})}
        content = None if body is None else msgspec.json.encode(body)
        with closing(self._connection(min(timeout, TIMEOUT_SECONDS))) as connection:
            self._connect(connection)
            connection.sock.settimeout(timeout)
            try:
                # A sidecar that refuses a large body hangs up early, and its reply says why.
                with suppress(ConnectionError):
                    connection.request(method, target, content, headers)
                if on_sent:
                    on_sent(connection.sock)
                response = connection.getresponse()
                if on_event and response.headers.get_content_type() == "text/event-stream":
                    for line in response:  # a sidecar puts an event's data on one line
                        if line.startswith(b"data: ") and line.endswith(b"\n"):
                            on_event(line.removeprefix(b"data: "))
                return Reply(response.status, response.read())
            except (OSError, http.client.HTTPException) as error:
                raise Outage(f"No answer from the sidecar at {self.url}: {_cause(error)}.") from error

    def call(self, method: str, path: str, body: object = None, *, into: type[T], **options: Any) -> T:
        """A successful reply, decoded. The options are those of `exchange`."""
        return self.accept(self.exchange(method, path, body, **options), into)

    def accept(self, reply: Reply, into: type[T]) -> T:
        """Raises the problem that a reply reports, if it is not a success."""
        if reply.status < 300:
            return self.decode(reply, into)
        if reply.status in (502, 504):  # from a proxy in front of the sidecar
            raise Outage(f"No answer from the sidecar at {self.url}: HTTP {reply.status}.")
        problem = self.decode(reply, _Problem)
        message = f"{problem.detail} ({reply.status} {problem.code})"
        raise Outage(message) if reply.status == 503 else Refused(message, reply.status, problem.code)

    def decode(self, reply: Reply, into: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.body, type=into)
        except (msgspec.DecodeError, UnicodeDecodeError):
            kind = Outage if reply.status == 503 else Failure
            raise kind(f"{self.url} does not answer like a sidecar's API (HTTP {reply.status}).") from None

    def items(self, path: str, plural: str, **query: object) -> Iterator[Raw]:
        """Every item of a list, through all its pages."""
        shape = msgspec.defstruct("Page", [(plural, list[Raw]), ("cursor", str | None)])
        query["limit"] = BATCH_ITEMS
        while True:
            page: Any = self.call("GET", path, into=shape, query=query)
            yield from getattr(page, plural)
            if not page.cursor:
                return
            query["cursor"] = page.cursor

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        if self._socket_path:
            return http.client.HTTPConnection("localhost", timeout=timeout)
        kind = http.client.HTTPSConnection if self._scheme == "https" else http.client.HTTPConnection
        return kind(self._authority, timeout=timeout)

    def _connect(self, connection: http.client.HTTPConnection) -> None:
        try:
            if self._socket_path:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(connection.timeout)
                connection.sock.connect(self._socket_path)
            else:
                connection.connect()
        except (OSError, UnicodeError) as error:
            raise Unreachable(
                f"Cannot reach a sidecar at {self.url}: {_cause(error)}. Start one (`sidecar dev`), or set SIDECAR_URL."
            ) from error


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)[:100] or type(error).__name__
