"""What an area's file says about its operations, and the parameters that many of them have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.api.openapi import values
from sidecar.api.openapi.shapes import Like, Schema
from sidecar.core.errors import SidecarError
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_ITEMS

JSON_TYPE = "application/json"


class Parameter(NamedTuple):
    schema: Schema
    description: str
    example: object = None
    is_required: bool = False


Parameters = Mapping[str, Parameter]


class Reply(NamedTuple):
    description: str
    json: Like | None = None
    # Server-sent events: the data of each, by its name.
    events: Mapping[str, Like] | None = None
    # A media type whose body is not JSON.
    raw: str | None = None
    example: str | None = None  # of that, or of the events
    headers: Mapping[str, str] = {}


@dataclass(frozen=True)
class Operation:
    route: str  # the method and the path
    id: str
    summary: str
    replies: Mapping[int | str, Reply]
    note: str = ""
    query: Parameters = field(default_factory=dict)
    headers: Parameters = field(default_factory=dict)
    body: Like | None = None
    media_type: str = JSON_TYPE
    example: object = None  # of the body
    more_examples: Mapping[str, object] = field(default_factory=dict)
    # Besides those that every route under /v1 has.
    errors: Sequence[type[SidecarError]] = ()
    # A write takes an Idempotency-Key, and a route under /v1 the bearer token, unless it says otherwise here.
    takes_key: bool = True
    security: Sequence[str] | None = None

    @property
    def method(self) -> str:
        return self.route.split()[0]

    @property
    def path(self) -> str:
        return self.route.split()[1]


class Area(NamedTuple):
    tag: str
    description: str
    variables: Parameters  # of its paths
    operations: Sequence[Operation]
    server: Schema | None = None  # if it is not on the API's listener


def ok(json: Like, description: str = "Done.") -> dict[int | str, Reply]:
    return {200: Reply(description, json)}


def made(json: Like) -> dict[int | str, Reply]:
    return {200: Reply("It existed already.", json), 201: Reply("Created.", json)}


def name(description: str, example: str | None = None) -> Parameter:
    return Parameter(values.NAME, description, example)


def wait(until: str) -> dict[str, Parameter]:
    return {"wait": Parameter(values.WAIT | {"default": 0}, f"How long to hold the call open until {until}.", 30)}


COUNT = values.between(1, BATCH_ITEMS)
LIMIT = {"limit": Parameter(COUNT | {"default": PAGE_ITEMS}, "The most items in a page.", 20)}
PAGING = {"cursor": Parameter(values.TEXT, "The `cursor` of the page before."), **LIMIT}
RESUMING = {"Last-Event-ID": Parameter(values.TEXT, "Where a stream resumes: the `id` of its last event.")}
TRACING = {
    "traceparent": Parameter(
        values.TRACEPARENT,
        "The W3C trace to join. One that is not understood is ignored.",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
    )
}
IDEMPOTENCY = {
    "Idempotency-Key": name("For 15 minutes after a success, a repeat gets the first answer and changes nothing.")
}
