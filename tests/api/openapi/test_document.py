"""The document is valid, and has what the sidecar has."""

import importlib
import pkgutil
import re
import subprocess
import sys
from http import HTTPStatus

from openapi_spec_validator import OpenAPIV31SpecValidator

import sidecar as package
from sidecar.api.http.app import build_app
from sidecar.api.openapi.shapes import KNOWN_VALUES
from sidecar.api.operation import Listener
from sidecar.core.errors import SidecarError
from sidecar.providers.proxy.options import _JOB_HEADERS
from tests.api.openapi.contract import ASSEMBLY, BY_ID, CALLS, DOCUMENT, followed, misfits

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def served(listener):
    """Methods and paths that the router has, without the variables' names."""
    routes = build_app(ASSEMBLY.served_on(listener), None).router.routes()
    found = {(it.method, re.sub(r"{\w+}", "{}", it.resource.canonical)) for it in routes if it.method in METHODS}
    found.discard(("GET", "/v1/socket"))
    return {(method, path) for method, path in found if path.split("/")[1] not in ("ui", "mcp")}


def described(on_ingress):
    return {(it.method, re.sub(r"{\w+}", "{}", it.path)) for it in CALLS if ("servers" in it.spec) == on_ingress}


def with_subclasses(kind):
    return {kind}.union(*map(with_subclasses, kind.__subclasses__()))


def test_it_is_valid_openapi_3_1():
    assert [error.message for error in OpenAPIV31SpecValidator(DOCUMENT).iter_errors()] == []


def test_it_has_every_route_and_no_other():
    assert served(Listener.API) == described(on_ingress=False)
    assert served(Listener.INGRESS) == described(on_ingress=True)


def test_it_has_every_error_code_under_its_status():
    for module in pkgutil.walk_packages(package.__path__, "sidecar."):
        if module.name.rpartition(".")[2] in ("errors", "models", "api", "service"):
            importlib.import_module(module.name)
    raised = {(it.status, it.code) for it in with_subclasses(SidecarError) if it.__module__.startswith("sidecar.")}
    responses = [(int(key), it) for call in CALLS for key, it in call.spec["responses"].items() if "$ref" in it]
    # These belong to no operation.
    responses.append((HTTPStatus.METHOD_NOT_ALLOWED, DOCUMENT["components"]["responses"]["method_not_allowed"]))
    responses.append((HTTPStatus.CONFLICT, DOCUMENT["components"]["responses"]["upgrade_pending"]))
    responses.append((HTTPStatus.TOO_MANY_REQUESTS, DOCUMENT["components"]["responses"]["too_many_requests"]))

    listed = set()
    for status, response in responses:
        _, narrowed = followed(response)["content"]["application/problem+json"]["schema"]["allOf"]
        listed |= {(status, code) for code in narrowed["properties"]["code"][KNOWN_VALUES]}

    assert listed == raised


def test_every_operation_has_an_id_a_tag_and_a_short_summary():
    tags = [[tag["name"]] for tag in DOCUMENT["tags"]]

    assert len(BY_ID) == len(CALLS)
    assert [
        str(it) for it in CALLS if it.spec["tags"] not in tags or not re.fullmatch(".{5,70}", it.spec["summary"])
    ] == []


def test_every_example_fits_its_schema():
    for call in CALLS:
        replies = [media for it in call.spec["responses"].values() for media in it.get("content", {}).values()]
        examples = [
            (it["example"], it["schema"]) for it in [*call.spec.get("parameters", ()), *replies] if "example" in it
        ]
        for media in call.spec.get("requestBody", {}).get("content", {}).values():
            examples += [(it["value"], media["schema"]) for it in media["examples"].values()]

        assert examples, str(call)
        assert call.examples("path").keys() == call.parameters("path").keys(), str(call)
        assert [misfit for example in examples for misfit in misfits(*example)] == [], str(call)


def test_no_reply_is_closed_to_new_fields():
    def closed_in(node):
        if isinstance(node, list):
            return any(map(closed_in, node))
        if not isinstance(node, dict):
            return False
        parts = [*node.values(), followed(node)] if "$ref" in node else list(node.values())
        return node.get("additionalProperties") is False or closed_in(parts)

    assert closed_in(BY_ID["nack"].spec["requestBody"])
    assert [str(call) for call in CALLS if closed_in(call.spec["responses"])] == []


def test_the_proxy_has_every_header_of_a_job():
    assert {it for it in BY_ID["proxyPost"].parameters("header") if it.startswith("Sidecar-Job-")} == set(_JOB_HEADERS)


def test_a_sidecar_that_is_not_asked_does_not_load_it():
    program = "import sys, sidecar.daemon; print(*sorted(it for it in sys.modules if '.openapi' in it))"

    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    assert loaded.split() == ["sidecar.api.openapi", "sidecar.api.openapi.shapes", "sidecar.api.openapi.values"]
