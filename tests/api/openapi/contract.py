"""The document as a client reads it, and the check of a reply against it."""

import json
from functools import cache
from typing import NamedTuple

from jsonschema_rs import Draft202012Validator

from sidecar.api.openapi.document import build_document
from sidecar.api.openapi.shapes import KNOWN_VALUES
from sidecar.core.settings import load_settings
from sidecar.daemon import Daemon
from sidecar.features import TABLES

# It is never started.
_VARIABLES = {
    "SIDECAR_AGENT": "a",
    "SIDECAR_NATS_URL": "nats://127.0.0.1:1",
    "SIDECAR_REDIS_URL": "redis://127.0.0.1:1",
}
ASSEMBLY = Daemon(load_settings(_VARIABLES, TABLES, print)).assembly
DOCUMENT = json.loads(json.dumps(build_document(ASSEMBLY)))


class Call(NamedTuple):
    method: str
    path: str
    spec: dict

    def __str__(self):
        return self.spec["operationId"]

    def parameters(self, place):
        return {it["name"]: it for it in self.spec.get("parameters", ()) if it["in"] == place}

    def examples(self, place):
        return {name: it["example"] for name, it in self.parameters(place).items() if "example" in it}

    def bodies(self):
        """The examples of its body, by name."""
        for media in self.spec.get("requestBody", {}).get("content", {}).values():
            return {name: example["value"] for name, example in media["examples"].items()}
        return {"usual": None}

    def response(self, status):
        responses = self.spec["responses"]
        keys = [key for key in (str(status), f"{status // 100}XX", "default") if key in responses]
        assert keys, f"{self} does not list the status {status}"
        return followed(responses[keys[0]])


CALLS = [Call(method.upper(), path, spec) for path, item in DOCUMENT["paths"].items() for method, spec in item.items()]
BY_ID = {str(call): call for call in CALLS}


def followed(node):
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[2:]
    return DOCUMENT["components"][kind][name]


def _closed(node):
    """What is open to clients is closed to the tests, so that a new field or value has to be described."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    closed = {"enum" if key == KNOWN_VALUES else key: _closed(value) for key, value in node.items()}
    return {"additionalProperties": False, **closed} if "required" in node and "properties" in node else closed


_COMPONENTS = {"components": {"schemas": _closed(DOCUMENT["components"]["schemas"])}}


@cache
def _validator(schema):
    return Draft202012Validator(_closed(json.loads(schema)) | _COMPONENTS, validate_formats=True, offline=True)


def misfits(value, schema):
    return [f"{error.instance_path}: {error.message}" for error in _validator(json.dumps(schema)).iter_errors(value)]


def check_reply(call, status, headers, body):
    response, media_type = call.response(status), headers["Content-Type"].partition(";")[0]
    if "*/*" in response["content"]:
        return
    assert media_type in response["content"], (str(call), status, media_type)
    assert all(name in headers for name in response.get("headers", ())), (str(call), status, headers)
    if media_type.endswith("json"):
        assert misfits(json.loads(body), response["content"][media_type]["schema"]) == [], (str(call), body)
