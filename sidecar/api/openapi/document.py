"""Describes the features' operations as an OpenAPI document."""

import inspect
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from sidecar import __version__
from sidecar.api.assembly import Assembly
from sidecar.api.openapi.problems import Errors, errors_by_status, problem_response, response_name
from sidecar.api.openapi.shapes import Component, Schema, example_of, shape
from sidecar.api.openapi.structs import REFERENCE, Twins
from sidecar.api.openapi.values import BYTES, PROBLEM, TEXT
from sidecar.api.operation import JSON_TYPE, Listener, Operation, Reply
from sidecar.api.params import IDEMPOTENCY, TRAVELLING, Param
from sidecar.api.policy.rights import PUBLIC
from sidecar.core.errors import MethodNotAllowed, NotFound, TooManyRequests, UpgradePending

_DESCRIPTION = """\
Hands work between agents over plain HTTP.

- Bodies are JSON whatever the `Content-Type`, unless an operation says otherwise. An empty body is `{}`.
- An unknown field or query parameter is a 400, and `null` selects an option's default.
- A body's defaults are under `x-default`.
- Replies may gain fields, and a list under `x-extensible-enum` may grow: ignore what you do not know.
- Errors are `application/problem+json` with a stable `code`. A path that is not here is a 404 `not_found`, and a \
method that is not here a 405 `method_not_allowed`.
- A call that needs a newer storage format is a 409 `upgrade_pending` while an older sidecar is present.
- After a 503 or a broken connection the outcome is unknown: repeat the call with the same `Idempotency-Key`.
- For a stream of server-sent events, `x-events` has the schema of each event's `data`, by the event's name.
"""
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "SIDECAR_API_TOKEN, if the sidecar has one."},
    **{
        header: {"type": "apiKey", "in": "header", "name": header, "description": "The same token, on the proxy."}
        for header in ("x-api-key", "x-goog-api-key", "api-key")
    },
}
_INGRESS = {
    "url": "{ingress}",
    "description": "The ingress listener.",
    "variables": {"ingress": {"default": "http://localhost:7402"}},
}


def build_document(assembly: Assembly) -> Schema:
    endpoints = [endpoint for endpoint in assembly.endpoints if endpoint.operation.is_described]
    operations = [endpoint.operation for endpoint in endpoints]
    references = _References(assembly)
    paths: dict[str, Schema] = {}
    problems: set[Errors] = {(NotFound,), (MethodNotAllowed,), (UpgradePending,), (TooManyRequests,)}
    for endpoint in endpoints:
        operation, errors = endpoint.operation, errors_by_status(endpoint, assembly.services)
        paths.setdefault(operation.path, {})[operation.method.lower()] = _operation(operation, errors, references)
        problems.update(errors.values())
    responses = {response_name(errors): problem_response(errors) for errors in sorted(problems, key=response_name)}
    document: Schema = references.resolve(
        {
            "openapi": "3.1.0",
            "info": {"title": "agent-sidecar", "version": __version__, "description": _DESCRIPTION},
            "servers": [{"url": "/", "description": "The sidecar that served this document."}],
            "tags": [tag._asdict() for tag in dict.fromkeys(operation.tag for operation in operations)],
            "paths": paths,
            "components": {"securitySchemes": _SECURITY_SCHEMES, "responses": responses},
        }
    )
    document["components"]["schemas"] = references.schemas()
    return document


def schemas_of(assembly: Assembly, models: list[type[Struct]]) -> tuple[list[Schema], dict[str, Schema]]:
    """A reference to each of these models, and all the schemas that those lead to."""
    references = _References(assembly)
    return references.resolve([shape(model) for model in models]), references.schemas()


def _operation(operation: Operation, errors: dict[int, Errors], references: "_References") -> Schema:
    headers = {**(IDEMPOTENCY if operation.method != "GET" and operation.takes_key else {}), **operation.headers}
    headers |= TRAVELLING if operation.travels else {}
    places = {"path": operation.variables, "query": operation.query, "header": headers}
    responses = {str(status): _response(reply, references.example) for status, reply in operation.replies.items()}
    responses |= {str(status): {"$ref": f"#/components/responses/{response_name(it)}"} for status, it in errors.items()}
    summary, _, note = (inspect.getdoc(operation.handler) or "").partition("\n")
    optional = {
        "description": note.strip(),
        "servers": Listener.INGRESS in operation.listeners and [_INGRESS],
        "parameters": [_parameter(name, place, it) for place, named in places.items() for name, it in named.items()],
        "requestBody": _request_body(operation),
    }
    return {
        "operationId": operation.id,
        "tags": [operation.tag.name],
        "summary": operation.summary or summary.removesuffix("."),
        **{key: value for key, value in optional.items() if value},
        "responses": dict(sorted(responses.items())),
        "security": _security(operation),
    }


def _security(operation: Operation) -> list[Schema]:
    if operation.needs is PUBLIC or operation.has_own_token:
        return []
    # The empty one is for a sidecar without a token.
    return [*({scheme: []} for scheme in (_SECURITY_SCHEMES if operation.forwards else ["bearer"])), {}]


def _parameter(name: str, place: str, param: Param) -> Schema:
    # Text that is absent has no value to show, and nor has a flag that is off.
    has_default = param.default is not None and param.default is not False
    shows_default = has_default and param.schema.get("type") not in ("string", "array")
    schema = {"default": param.default, **param.schema} if shows_default else param.schema
    described: Schema = {"name": name, "in": place, "description": param.description, "schema": schema}
    if place == "path" or param.is_required:
        described["required"] = True
    if param.example is not None:
        described["example"] = param.example
    return described


def _request_body(operation: Operation) -> Schema | None:
    body = operation.body or operation.annotations.get("body")
    if body is None:
        return None
    examples = {"usual": operation.example, **operation.more_examples}
    media = {"schema": shape(body), "examples": {name: {"value": it} for name, it in examples.items()}}
    is_required = operation.media_type == JSON_TYPE and operation.method != "DELETE" and not operation.is_body_optional
    return {"required": is_required, "content": _also_as_json({operation.media_type: media})}


def _response(reply: Reply, example: Callable[[Schema], object]) -> Schema:
    content: Schema = {}
    if reply.json is not None:
        content[JSON_TYPE] = {"schema": shape(reply.json), "example": example(shape(reply.json))}
    if reply.events:
        events = {name: shape(data) for name, data in {**reply.events, "error": PROBLEM}.items()}
        content["text/event-stream"] = {"schema": TEXT, "x-events": events}
        if reply.example:
            content["text/event-stream"]["example"] = reply.example
    if reply.raw:
        content[reply.raw] = {"schema": TEXT if reply.raw.startswith("text/") else BYTES}
        content[reply.raw] |= {"example": reply.example} if reply.example else {}
    headers = {name: {"description": description, "schema": TEXT} for name, description in reply.headers.items()}
    return {"description": reply.description, "content": _also_as_json(content)} | (
        {"headers": headers} if headers else {}
    )


def _also_as_json(content: Schema) -> Schema:
    """Generators leave out what has only a wildcard for its media type."""
    return content | {JSON_TYPE: content["*/*"] | {"schema": {}}} if "*/*" in content else content


class _References:
    """Turns the components and models that stand in a `$ref` into pointers, and collects their schemas."""

    def __init__(self, assembly: Assembly) -> None:
        self._services = assembly.services
        self._twins = Twins({feature.folder: feature.model_prefix for feature in assembly.features})
        self._models: dict[str, type[Struct]] = {}
        self._components: dict[str, Component] = {}
        self._schemas: dict[str, Schema] = {}

    def resolve(self, node: Any) -> Any:
        if isinstance(node, dict):
            if inspect.isfunction(make := node.get("$ref")):
                return self.resolve(self._services.call(make) | {key: node[key] for key in node.keys() - {"$ref"}})
            return {key: self.resolve(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self.resolve(item) for item in node]
        if isinstance(node, Component):
            if self._components.get(node.name) is not node:
                self._components[node.name] = node
                self._add(node.name, node.schema)
            return REFERENCE.format(name=node.name)
        if isinstance(node, type) and issubclass(node, Struct):
            name = self._twins.name_of(node)
            if self._models.setdefault(name, node) is not node:
                raise ValueError(f"two models are named {name}")
            return REFERENCE.format(name=name)
        return node

    def example(self, schema: Schema) -> object:
        return example_of(self.resolve(schema), lambda it: self._schemas[it["$ref"].rpartition("/")[2]])

    def schemas(self) -> dict[str, Schema]:
        for name, schema in self._twins.components_of(self._models.values()).items():
            self._add(name, schema)
        return dict(sorted(self._schemas.items()))

    def _add(self, name: str, schema: Schema) -> None:
        if name in self._schemas:
            raise ValueError(f"two schemas are named {name}")
        self._schemas[name] = self.resolve(schema)
