"""Artifacts on their way from an event or an ack to a delivery: a publish step, an ack part and a delivery view."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw

from sidecar.api.openapi.shapes import maybe
from sidecar.api.openapi.values import LINK, URIS
from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.documents import NULL, check_size
from sidecar.core.formats.uris import ARTIFACT_PREFIX, parse_uris, sha_in
from sidecar.core.nats.stream import Overtaken, StreamMissing
from sidecar.messaging.artifacts.bucket import Bucket
from sidecar.messaging.artifacts.models import UnknownArtifact, shas_in, uris_in
from sidecar.messaging.artifacts.tokens import FOR_DELIVERY, url_for
from sidecar.messaging.events.models import Event
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.queues.extensions import Ack, AckPart, DeliveryView, no_more_rights
from sidecar.messaging.queues.models import Delivery

_FIELD = "artifacts"
_AT_ONCE = 32


class Handoff:
    def __init__(self, bucket: Bucket) -> None:
        self.extensions = (
            PublishStep(self._check_event, [UnknownArtifact], sees_other_regions=False),
            AckPart(_FIELD, self._prepare_ack, "artifacts_part", no_more_rights, maybe(URIS)),
            DeliveryView(self._add_links, {_FIELD: [LINK]}),
        )
        self._bucket = bucket

    async def _check_event(self, event: Event) -> Event:
        if own := event.attributes.get(_FIELD):
            checked = event.request_notes.setdefault("artifacts_checked", set())
            await self._require([sha for sha in shas_in(own) if sha not in checked])
            checked.update(shas_in(own))
        if (ack := event.request_notes.get("ack")) and (inherited := _listed_in(ack)):
            merged = msgspec.json.encode(list(dict.fromkeys([*(own or ()), *inherited])))
            check_size(len(merged) + len(event.data or b""), f"An emitted event with the ack's '{_FIELD}'")
            event.attributes[_FIELD] = _parse(Raw(merged))
        return event

    async def _add_links(self, delivery: Delivery) -> dict[str, object]:
        return links_in(delivery)

    async def _prepare_ack(self, value: Raw, _: Ack) -> object:
        return await self.check_list(value)

    async def check_list(self, value: Raw) -> dict[str, object] | None:
        """An `artifacts` field as scripts take it, or None if it is empty."""
        uris = _parse(value)
        shas = shas_in(uris)
        await self._require(shas)
        return {"uris": msgspec.json.encode(uris).decode(), "shas": shas} if uris else None

    async def _require(self, shas: list[str]) -> None:
        for start in range(0, len(shas), _AT_ONCE):
            window = shas[start : start + _AT_ONCE]
            for sha, exists in zip(window, await asyncio.gather(*map(self._renew, window)), strict=True):
                if not exists:
                    uri = ARTIFACT_PREFIX + sha
                    raise UnknownArtifact(
                        f"'{_FIELD}': {uri} does not exist, or its retention has ended. Upload it first.", uri=uri
                    )

    async def _renew(self, sha: str) -> bool:
        """Start the artifact's retention afresh, which defeats a sweep that is about to remove it."""
        with suppress(StreamMissing):
            stored = await self._bucket.object(sha)
            if stored and not stored.value.deleted:
                try:
                    await self._bucket.put_object(stored.value, stored.sequence)
                except Overtaken:
                    stored = await self._bucket.object(sha)  # another has just renewed it, or removed it
            return stored is not None and not stored.value.deleted
        return False


def links_in(delivery: Delivery, more_uris: Sequence[str] = ()) -> dict[str, object]:
    """A delivery's `artifacts`, if it has any: its event's and these, with URLs that work while it is claimed."""
    claim, links = delivery.claim, []
    for uri in dict.fromkeys([*uris_in(delivery.body), *more_uris]):
        sha = sha_in(uri)
        links.append({"uri": uri, "url": url_for(sha, FOR_DELIVERY, claim.fence, claim.id)} if sha else {"uri": uri})
    return {_FIELD: links} if links else {}


def _listed_in(ack: Ack) -> list[str]:
    """The ack's own part checks that they exist, and refuses a malformed list, which is no fault of an event."""
    if (value := ack.fields.get(_FIELD, NULL)) != NULL:
        with suppress(InvalidRequest, TooLarge):
            return _parse(value)
    return []


def _parse(value: Raw) -> list[str]:
    check_size(len(value), f"'{_FIELD}'")
    try:
        return parse_uris(msgspec.json.decode(value))
    except (ValueError, msgspec.DecodeError) as error:
        raise InvalidRequest(f"'{_FIELD}': {error}.") from None
