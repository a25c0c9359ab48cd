"""Error replies, from the classes that are raised."""

from collections.abc import Iterable
from http import HTTPStatus
from itertools import groupby

from sidecar.api.openapi.operations import Operation
from sidecar.api.openapi.shapes import KNOWN_VALUES, Schema, Sometimes, about, named, record
from sidecar.api.openapi.values import TEXT
from sidecar.core.errors import (
    BackendUnavailable,
    Forbidden,
    InvalidRequest,
    SidecarError,
    StorageFull,
    TooLarge,
    Unauthorized,
)

Errors = tuple[type[SidecarError], ...]

PROBLEM = named(
    "Problem",
    about(
        record(
            type=Sometimes("about:blank"),
            title=Sometimes("Bad Request"),
            status=400,
            code=about("invalid_request", "What to branch on. A code never changes, and there may be new ones."),
            detail=about("An event needs a 'type', such as 'research.done'.", "Tells a person what to do."),
            index=Sometimes(about(0, "Which item of a batch it is about.")),
        )
        | {"additionalProperties": True},
        "RFC 9457. Some codes add fields, such as `holders` with `lease_held` and `right` with `forbidden`.",
    ),
)

_RETRY_AFTER = {"description": "Whole seconds until the call could succeed.", "schema": {"type": "integer"}}
_HEADERS: dict[int, Schema] = {
    401: {"WWW-Authenticate": {"schema": TEXT}},
    405: {"Allow": {"schema": TEXT}},
    429: {"Retry-After": _RETRY_AFTER},
    503: {"Retry-After": _RETRY_AFTER},
}


def errors_by_status(operation: Operation) -> dict[int, Errors]:
    errors: set[type[SidecarError]] = {SidecarError, *operation.errors}
    if not operation.path.startswith("/hooks/"):
        errors.add(Forbidden)
    if operation.path.startswith("/v1/"):
        errors |= {InvalidRequest, BackendUnavailable}
        errors |= set() if operation.security == () else {Unauthorized}
        errors |= {TooLarge, StorageFull} if operation.method != "GET" and operation.takes_key else set()
    ordered = sorted(errors, key=lambda error: (error.status, error.code))
    return {status: tuple(group) for status, group in groupby(ordered, lambda error: error.status)}


def response_name(errors: Iterable[type[SidecarError]]) -> str:
    return "-".join(error.code for error in errors)


def problem_response(errors: Errors) -> Schema:
    """For errors of one status."""
    status = errors[0].status
    lines = [f"- `{it.code}`" + (f": {it.detail}" if "detail" in vars(it) else "") for it in errors]
    schema = {"allOf": [PROBLEM, {"properties": {"code": {KNOWN_VALUES: [error.code for error in errors]}}}]}
    return {
        "description": "\n".join([f"{HTTPStatus(status).phrase}, with the `code`:", "", *lines]),
        "content": {"application/problem+json": {"schema": schema}},
    } | ({"headers": _HEADERS[status]} if status in _HEADERS else {})
