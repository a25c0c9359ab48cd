"""The sections of the OpenAPI document that several features here have operations in."""

from sidecar.api.operation import Tag

FLEET = Tag("fleet", "The namespace as a whole, for operators.")
PROCESS = Tag("process", "One sidecar. These need no token, and all but this document are on SIDECAR_OPS_LISTEN too.")
