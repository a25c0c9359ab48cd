"""The one declaration of an operation. Its route, checks, right, gate, span and description all come from it."""

import enum
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeVar, get_origin

from sidecar.api.openapi.shapes import Like
from sidecar.api.params import Param
from sidecar.api.policy.rights import PUBLIC, Fixed, Needs, Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.limits import REQUEST_BYTES

JSON_TYPE = "application/json"

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)
Errors = Iterable[type[SidecarError]]


class Requires(enum.Enum):
    """The backends that must be well before the handler runs."""

    NOTHING = enum.auto()  # it can answer without them, or asks the gate itself
    AFTER_CHECKS = NOTHING  # it asks the gate once it has checked the request, so a bad one is not told to try again
    REDIS = enum.auto()
    LOG = enum.auto()
    BOTH = enum.auto()


class Listener(enum.Enum):
    API = enum.auto()
    OPS = enum.auto()
    INGRESS = enum.auto()
    PUBLIC = enum.auto()  # a handler there proves its caller itself, and reads its body only by `body` or `call`


class Tag(NamedTuple):
    name: str
    description: str


class Reply(NamedTuple):
    description: str
    json: Like | None = None
    # Server-sent events: the data of each, by its name.
    events: Mapping[str, Like] | None = None
    # A media type whose body is not JSON.
    raw: str | None = None
    example: str | None = None  # of that, or of the events
    headers: Mapping[str, str] = {}


Replies = Mapping[int | str, Reply]


def ok(json: Like, description: str = "Done.") -> Replies:
    return {200: Reply(description, json)}


def made(json: Like) -> Replies:
    return {200: Reply("It existed already.", json), 201: Reply("Created.", json)}


@dataclass(frozen=True)
class Operation:
    """The handler's docstring has the summary and the description, and its parameters say what it is given:

    - one that is annotated with a `Param`: that variable of the path, or else that query parameter;
    - `body`: a `Model`, or `Raw` for any JSON, or `bytes`;
    - `call`: the `Call`;
    - `request`: aiohttp's, for what only HTTP can carry;
    - any other: the service of its type.
    """

    handler: Handler
    route: str  # the method and the path
    id: str
    replies: Replies  # the first is the status of a plain result
    _: KW_ONLY
    needs: Needs
    gate: Requires
    tag: Tag
    # Also open to the duty `view`. Only for what takes no work and no lease.
    viewers: bool = False
    listeners: Sequence[Listener] = (Listener.API,)
    # The URL has a token of its own, which stands in for the API token.
    has_own_token: bool = False
    # The request is for another server: it passes as it is, and the API token may come as an SDK's key.
    forwards: bool = False
    # With Sidecar-Region, it is decided in that region. A stream stays here, and its handler asks `Travel`.
    travels: bool = False
    allows_head: bool = True
    most_bytes: int = REQUEST_BYTES  # of the body
    # Runs although its feature needs a format and is not in use yet. Its handler asks `kernel.formats` itself.
    before_use: bool = False

    # The rest only describes.
    is_described: bool = True
    summary: str = ""  # where one handler serves several operations
    takes_key: bool = True  # a write takes an Idempotency-Key
    headers: Mapping[str, Param] = field(default_factory=dict)
    body: Like | None = None  # unless the handler's is a model
    media_type: str = JSON_TYPE
    is_body_optional: bool = False
    example: object = None  # of the body
    more_examples: Mapping[str, object] = field(default_factory=dict)
    # Besides those that any operation has. A function is given services, to name the errors of extensions.
    errors: Errors | Callable[..., Errors] = ()

    def __post_init__(self) -> None:
        if set(self.variables) != set(re.findall(r"{(\w+)}", self.path)):
            raise TypeError(f"{self.id}: the handler needs a Param for each variable of {self.path}")
        if isinstance(self.needs, Right) or not (isinstance(self.needs, Fixed) or callable(self.needs)):
            raise TypeError(f"{self.id}: `needs` must be RIGHT.of(variable), a Duty, ANYONE, PUBLIC or a function")
        if self.needs is not PUBLIC and tuple(self.listeners) != (Listener.API,):
            raise TypeError(f"{self.id}: only the API's listener checks a token, so any other serves what is PUBLIC")

    @cached_property
    def method(self) -> str:
        return self.route.split()[0]

    @cached_property
    def path(self) -> str:
        return self.route.split()[1]

    @cached_property
    def is_stream(self) -> bool:
        return any(reply.events for reply in self.replies.values())

    @cached_property
    def annotations(self) -> dict[str, Any]:
        return {name: it.annotation for name, it in inspect.signature(self.handler).parameters.items()}

    @cached_property
    def variables(self) -> dict[str, Param]:
        return {name: param for name, param in self._params() if f"{{{name}}}" in self.path}

    @cached_property
    def query(self) -> dict[str, Param]:
        return {name: param for name, param in self._params() if f"{{{name}}}" not in self.path}

    def _params(self) -> Iterator[tuple[str, Param]]:
        for name, annotation in self.annotations.items():
            if get_origin(annotation) is Annotated:
                yield name, annotation.__metadata__[0]


class Operations:
    """The operations of one file, and the decorator that declares them. `usual` are options that they share."""

    def __init__(self, tag: Tag, **usual: Any) -> None:
        self._usual = {"tag": tag, **usual}
        self._declared: list[Operation] = []

    def __call__(self, route: str, id: str, replies: Replies, *, needs: Needs, **options: Any) -> Callable[[H], H]:
        def declare(handler: H) -> H:
            self._declared.append(Operation(handler, route, id, replies, needs=needs, **self._usual | options))
            return handler

        return declare

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._declared)
