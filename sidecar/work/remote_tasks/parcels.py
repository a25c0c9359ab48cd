"""Artifacts on their way between regions."""

import base64

import orjson

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.uris import parse_uris
from sidecar.messaging.artifacts.models import shas_in
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.work.remote_tasks.messages import MOST_BYTES, Parcel


async def pack(artifacts: ArtifactService, uris: list[str], beside: int) -> Parcel:
    """`beside` is how many bytes travel with it. Raises `TooLarge` or `ArtifactGone`."""
    uris = list(dict.fromkeys(uris))
    stored = [await artifacts.find(sha) for sha in shas_in(uris)]
    if (size := beside + sum(it.size for it in stored)) > MOST_BYTES:
        raise TooLarge(
            f"too_large: {size} bytes of values and artifacts would go to another region, and the limit is "
            f"{MOST_BYTES} (1 MiB). Put large files where both regions can read them, and list their URIs."
        )
    contents = [await artifacts.read_whole(it) for it in stored]
    return Parcel(uris, [base64.b64encode(it).decode() for it in contents])


async def unpack(artifacts: ArtifactService, parcel: Parcel) -> str | None:
    """Store its contents, and return its list as JSON unless that is empty."""
    try:
        for uri in parcel.uris:
            parse_uris([uri])
        contents = [base64.b64decode(it, validate=True) for it in parcel.contents]
    except ValueError as error:
        raise InvalidRequest(f"'artifacts': {error}.") from None
    for content in contents:
        await artifacts.upload_whole(content)
    return orjson.dumps(parcel.uris).decode() if parcel.uris else None
