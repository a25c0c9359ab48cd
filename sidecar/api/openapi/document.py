"""Puts the areas' operations together as an OpenAPI document."""

import re
from typing import Any

from msgspec import Struct

from sidecar import __version__
from sidecar.api.openapi.areas import AREAS
from sidecar.api.openapi.operations import IDEMPOTENCY, JSON_TYPE, Area, Operation, Parameter, Reply
from sidecar.api.openapi.problems import PROBLEM, Errors, errors_by_status, problem_response, response_name
from sidecar.api.openapi.shapes import Component, Schema, example_of, shape
from sidecar.api.openapi.structs import REFERENCE, components_of, name_of
from sidecar.api.openapi.values import BYTES, TEXT
from sidecar.core.errors import MethodNotAllowed, NotFound

_DESCRIPTION = """\
Hands work between agents over plain HTTP.

- Bodies are JSON whatever the `Content-Type`, unless an operation says otherwise. An empty body is `{}`.
- An unknown field or query parameter is a 400, and `null` selects an option's default.
- Replies may gain fields, and a list under `x-extensible-enum` may grow: ignore what you do not know.
- Errors are `application/problem+json` with a stable `code`. A path that is not here is a 404 `not_found`, and a \
method that is not here a 405 `method_not_allowed`.
- After a 503 or a broken connection the outcome is unknown: repeat the call with the same `Idempotency-Key`.
- For a stream of server-sent events, `x-events` has the schema of each event's `data`, by the event's name.
"""
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "SIDECAR_API_TOKEN, if the sidecar has one."},
    **{
        header: {"type": "apiKey", "in": "header", "name": header, "description": "The same token, on the proxy."}
        for header in ("x-api-key", "x-goog-api-key")
    },
}


def build_document() -> Schema:
    paths: dict[str, Schema] = {}
    problems: set[Errors] = {(NotFound,), (MethodNotAllowed,)}
    for area in AREAS:
        for operation in area.operations:
            paths.setdefault(operation.path, {})[operation.method.lower()] = _operation(area, operation)
            problems.update(errors_by_status(operation).values())
    responses = {response_name(errors): problem_response(errors) for errors in sorted(problems, key=response_name)}
    references = _References()
    document: Schema = references.resolve(
        {
            "openapi": "3.1.0",
            "info": {"title": "agent-sidecar", "version": __version__, "description": _DESCRIPTION},
            "servers": [{"url": "/", "description": "The sidecar that served this document."}],
            "tags": [{"name": area.tag, "description": area.description} for area in AREAS],
            "paths": paths,
            "components": {"securitySchemes": _SECURITY_SCHEMES, "responses": responses},
        }
    )
    document["components"]["schemas"] = references.schemas()
    return document


def _operation(area: Area, operation: Operation) -> Schema:
    variables = {name: area.variables[name] for name in re.findall(r"{(\w+)}", operation.path)}
    headers = {**(IDEMPOTENCY if operation.method != "GET" and operation.takes_key else {}), **operation.headers}
    places = {"path": variables, "query": operation.query, "header": headers}
    responses = {str(status): _response(reply) for status, reply in operation.replies.items()}
    for status, errors in errors_by_status(operation).items():
        responses[str(status)] = {"$ref": f"#/components/responses/{response_name(errors)}"}
    schemes = operation.security
    if schemes is None:
        schemes = ["bearer"] if operation.path.startswith("/v1/") else []
    optional = {
        "description": operation.note,
        "servers": area.server and [area.server],
        "parameters": [_parameter(name, place, it) for place, named in places.items() for name, it in named.items()],
        "requestBody": _request_body(operation),
    }
    return {
        "operationId": operation.id,
        "tags": [area.tag],
        "summary": operation.summary,
        **{key: value for key, value in optional.items() if value},
        "responses": dict(sorted(responses.items())),
        # The empty one is for a sidecar without a token.
        "security": [*({scheme: []} for scheme in schemes), {}] if schemes else [],
    }


def _parameter(name: str, place: str, parameter: Parameter) -> Schema:
    described: Schema = {"name": name, "in": place, "description": parameter.description, "schema": parameter.schema}
    if place == "path" or parameter.is_required:
        described["required"] = True
    if parameter.example is not None:
        described["example"] = parameter.example
    return described


def _request_body(operation: Operation) -> Schema | None:
    if operation.body is None:
        return None
    examples = {"usual": operation.example, **operation.more_examples}
    media = {"schema": shape(operation.body), "examples": {name: {"value": it} for name, it in examples.items()}}
    is_required = operation.media_type == JSON_TYPE and operation.method != "DELETE"
    return {"required": is_required, "content": {operation.media_type: media}}


def _response(reply: Reply) -> Schema:
    content: Schema = {}
    if reply.json is not None:
        content[JSON_TYPE] = {"schema": shape(reply.json), "example": example_of(shape(reply.json))}
    if reply.events:
        events = {name: shape(data) for name, data in {**reply.events, "error": PROBLEM}.items()}
        content["text/event-stream"] = {"schema": TEXT, "x-events": events}
        if reply.example:
            content["text/event-stream"]["example"] = reply.example
    if reply.raw:
        content[reply.raw] = {"schema": TEXT if reply.raw.startswith("text/") else BYTES}
        content[reply.raw] |= {"example": reply.example} if reply.example else {}
    headers = {name: {"description": description, "schema": TEXT} for name, description in reply.headers.items()}
    return {"description": reply.description, "content": content} | ({"headers": headers} if headers else {})


class _References:
    """Turns the components and models that stand in a `$ref` into pointers, and collects their schemas."""

    def __init__(self) -> None:
        self._models: dict[str, type[Struct]] = {}
        self._components: dict[str, Component] = {}
        self._schemas: dict[str, Schema] = {}

    def resolve(self, node: Any) -> Any:
        if isinstance(node, dict):
            return {key: self.resolve(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self.resolve(item) for item in node]
        if isinstance(node, Component):
            if self._components.get(node.name) is not node:
                self._components[node.name] = node
                self._add(node.name, node.schema)
            return REFERENCE.format(name=node.name)
        if isinstance(node, type) and issubclass(node, Struct):
            if self._models.setdefault(name_of(node), node) is not node:
                raise ValueError(f"two models are named {name_of(node)}")
            return REFERENCE.format(name=name_of(node))
        return node

    def schemas(self) -> dict[str, Schema]:
        for name, schema in components_of(self._models.values()).items():
            self._add(name, schema)
        return dict(sorted(self._schemas.items()))

    def _add(self, name: str, schema: Schema) -> None:
        if name in self._schemas:
            raise ValueError(f"two schemas are named {name}")
        self._schemas[name] = self.resolve(schema)
