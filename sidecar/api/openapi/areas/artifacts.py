"""/v1/artifacts"""

from sidecar.api.openapi.operations import Area, Operation, Parameter, Reply
from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import A_HASH, A_TOKEN, BYTES, SHA, TEXT
from sidecar.messaging.artifacts.models import ArtifactGone

_BINARY = "application/octet-stream"
_UPLOADED = record(uri=f"artifact://{A_HASH}", size=5, url=f"/v1/artifacts/{A_HASH}?token={A_TOKEN}")

AREA = Area(
    "artifacts",
    "Large files, named by their content.",
    {"sha": Parameter(SHA, "The SHA-256 of the content.", A_HASH)},
    [
        Operation(
            "POST /v1/artifacts",
            "uploadArtifact",
            "Upload up to 1 GiB of any bytes",
            {201: Reply("Stored. The `url` is short-lived.", _UPLOADED)},
            body=BYTES,
            media_type=_BINARY,
            example="hello",
        ),
        Operation(
            "GET /v1/artifacts/{sha}",
            "downloadArtifact",
            "Download an artifact",
            {200: Reply("The bytes.", raw=_BINARY, headers={"ETag": "The hash, in quotes."})},
            note="Use the `url` of an upload, a delivery or a run as it is. Its token stands in for the API token.",
            query={"token": Parameter(TEXT, "From that `url`.", A_TOKEN, is_required=True)},
            errors=[ArtifactGone],
            security=(),
        ),
    ],
)
