"""Error replies, from the classes that are raised."""

from collections.abc import Iterable
from http import HTTPStatus
from itertools import groupby

from sidecar.api.openapi.shapes import KNOWN_VALUES, Schema
from sidecar.api.openapi.values import PROBLEM, TEXT
from sidecar.api.operation import Listener
from sidecar.api.pipeline import Endpoint
from sidecar.api.policy.rights import PUBLIC
from sidecar.api.services import Services
from sidecar.core.errors import (
    BackendUnavailable,
    Forbidden,
    InvalidRequest,
    NotFound,
    SidecarError,
    StorageFull,
    TooLarge,
    Unauthorized,
    UpgradePending,
)

Errors = tuple[type[SidecarError], ...]

_RETRY_AFTER = {"description": "Whole seconds until the call could succeed.", "schema": {"type": "integer"}}
_HEADERS: dict[int, Schema] = {
    401: {"WWW-Authenticate": {"schema": TEXT}},
    405: {"Allow": {"schema": TEXT}},
    429: {"Retry-After": _RETRY_AFTER},
    503: {"Retry-After": _RETRY_AFTER},
}


def errors_by_status(endpoint: Endpoint, services: Services) -> dict[int, Errors]:
    operation = endpoint.operation
    own = services.call(operation.errors) if callable(operation.errors) else operation.errors
    errors: set[type[SidecarError]] = {SidecarError, *own}
    if Listener.API in operation.listeners:
        errors.add(Forbidden)
    if endpoint.needs_format:
        errors.add(NotFound if operation.method == "GET" else UpgradePending)
    if operation.needs is not PUBLIC:
        errors |= {InvalidRequest, BackendUnavailable}
        errors |= set() if operation.has_own_token else {Unauthorized}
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
