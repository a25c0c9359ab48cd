"""Creating, changing and describing subscriptions."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Raw
from msgspec.structs import asdict

from sidecar.core.errors import OUTAGES, InvalidRequest, NotFound
from sidecar.core.formats.hosts import is_loopback
from sidecar.core.formats.models import decode, encode
from sidecar.core.formats.names import shown
from sidecar.core.formats.patterns import SYSTEM_PREFIX
from sidecar.core.formats.times import parse_time
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions, page_of_names
from sidecar.core.namespace import random_id
from sidecar.messaging.queues import store
from sidecar.messaging.queues.admitting import Admitter
from sidecar.messaging.queues.backfill import Backfiller
from sidecar.messaging.queues.models import (
    A2A_FEATURE,
    STEPS_FEATURE,
    TENANTS_FEATURE,
    Status,
    Subscription,
    settings_after,
)
from sidecar.messaging.queues.settings import PROFILE, Start, SubscriptionChanges, SubscriptionSettings
from sidecar.messaging.schemas.service import SchemaService

# A PUT waits this long for its back-fill, so that a short one is whole by the reply.
_BACKFILL_WAIT_SECONDS = 1.5
_BACKFILL_LOOK_SECONDS = 0.1
_STATUSES_AT_ONCE = 200


def refuse_system_name(name: str) -> None:
    if name.startswith(SYSTEM_PREFIX):
        raise InvalidRequest(f"Subscription names under '{SYSTEM_PREFIX}' are the system's own; choose another.")


def _check_together(settings: SubscriptionSettings) -> None:
    """Of whole settings, since a PATCH may give one of a pair."""
    if settings.a2a and not settings.description:
        raise InvalidRequest("'a2a' needs a 'description', which is what callers read on the agent's card.")
    callback = settings.callback
    if callback and callback.token and not callback.is_a2a:
        raise InvalidRequest("'callback.token' is for the protocol 'a2a'. A 'secret' signs other callbacks.")


class SubscriptionService:
    def __init__(
        self,
        kernel: Kernel,
        definitions: Definitions[Subscription],
        admitter: Admitter,
        backfiller: Backfiller,
        schemas: SchemaService,
        callback_hosts: Collection[str],
    ) -> None:
        self.definitions = definitions
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._admitter = admitter
        self._backfiller = backfiller
        self._schemas = schemas
        self._callback_hosts = {host.lower() for host in callback_hosts}

    def may_call(self, url: str) -> bool:
        return is_loopback(urlsplit(url).hostname or "") or self.is_listed(url)

    def is_listed(self, url: str) -> bool:
        """Whether SIDECAR_CALLBACK_HOSTS has its host."""
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        spellings = {host, f"[{host}]", f"{host}:{port}", f"[{host}]:{port}"}
        return not spellings.isdisjoint(self._callback_hosts)

    def check(self, name: str, settings: SubscriptionSettings) -> None:
        refuse_system_name(name)
        urls = {"callback.url": settings.callback and settings.callback.url, "status_url": settings.status_url}
        for field, url in urls.items():
            if url and not self.may_call(url):
                host = shown(urlsplit(url).hostname)
                raise InvalidRequest(f"'{field}': the host {host} is neither loopback nor in SIDECAR_CALLBACK_HOSTS.")

    def check_declared(self, name: str, settings: SubscriptionSettings) -> None:
        self.check(name, settings)
        _check_together(settings)

    async def put(
        self, name: str, settings: SubscriptionSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> tuple[Subscription, bool]:
        """The subscription as it now is, and whether it is new."""
        self.check(name, settings)
        return await self.put_own(name, settings, receipt, only_if_absent)

    async def put_own(
        self, name: str, settings: SubscriptionSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> tuple[Subscription, bool]:
        """Also for the system's names."""
        result = await self._write(name, settings, receipt, agent=self._kernel.agent, only_if_absent=only_if_absent)
        return await self._follow_up(name, result)

    async def patch(self, name: str, changes: Raw, receipt: str | None) -> tuple[Subscription, bool]:
        """As `put`, but what is not given stays. That includes whose callback it is, unless its URL is given."""
        given = decode(SubscriptionChanges, changes)
        self.check(name, given)
        found = await self._scripts.collect(store.SUBSCRIPTION_STATUS, {"names": [name]})
        text = found[0].text if found else ""
        while True:  # only another's edit makes it go round again
            before = Subscription(name, text) if text else None
            agent = before.agent if before and not (given.callback and given.callback.url) else self._kernel.agent
            result = await self._write(name, settings_after(changes, before), receipt, agent=agent, based_on=text)
            if result.outcome != "stale":
                return await self._follow_up(name, result)
            text = result.text

    async def _write(
        self, name: str, settings: SubscriptionSettings, receipt: str | None, **options: object
    ) -> store.PutResult:
        _check_together(settings)
        callback = settings.callback
        if settings.input_schema:
            await self._schemas.vet(settings.input_schema.document, "'input_schema'")
        await self._kernel.gate.require_open()
        if settings.fair or settings.ageing:
            await self._kernel.formats.require(TENANTS_FEATURE)
        if callback and callback.is_a2a:
            # A sidecar of format 1 would POST the delivery, and take the agent's JSON-RPC error for an ack.
            await self._kernel.formats.require(STEPS_FEATURE)
            await self._kernel.formats.require(A2A_FEATURE)
        # Left out while unset, since a sidecar of format 1 could not PATCH settings that name them.
        shown_to_all = {name: it for name, it in asdict(settings).items() if it or name not in ("fair", "ageing")}
        shown_to_all["callback"] = callback and callback.stored()
        profile = {name: it for name in PROFILE if (it := shown_to_all.pop(name))}
        args = {
            "name": name,
            "profile": encode(profile).decode() if profile else None,
            "secret": shown_to_all.pop("secret") and str(settings.secret),
            "token": callback and callback.token and str(callback.token),
            "settings": encode(shown_to_all).decode(),
            "types": " ".join(settings.types),
            **options,
        }
        result = await self._scripts.call(store.PUT_SUBSCRIPTION, args, receipt)
        while result.outcome in ("needs_tail", "needs_backfill"):
            if result.outcome == "needs_tail":
                # What was published before this call is matched against the types that were in force then.
                tail = await self._admitter.catch_up(result.watermark)
                args |= {"incarnation": random_id(), "start_after": await self._sequence_before(settings.start, tail)}
            else:
                # Not by joining in: a released sidecar whose page came second would take up the restage's cursor.
                await asyncio.sleep(_BACKFILL_LOOK_SECONDS)
            result = await self._scripts.call(store.PUT_SUBSCRIPTION, args, receipt)
        return result

    async def _follow_up(self, name: str, result: store.PutResult) -> tuple[Subscription, bool]:
        if result.is_restaging:
            with suppress(*OUTAGES):  # the change stands, and a timer goes on with it
                await self.restage(name)
        if result.outcome != "kept":
            await self._kernel.copies.copy_now(self.definitions.kind, name)
        subscription = Subscription(name, result.text)
        if result.outcome == "created" and subscription.record.start_after < subscription.record.live_after:
            backfill = self._kernel.background.errand(self._backfiller.run_once(name))
            await asyncio.wait([backfill], timeout=_BACKFILL_WAIT_SECONDS)
        return subscription, result.outcome == "created"

    async def restage(self, name: str) -> None:
        while await self._scripts.call(store.RESTAGE, {"name": name}):
            pass

    async def cancel_deliveries(self, deleted: str) -> None:
        while await self._scripts.call(store.CANCEL_DELIVERIES, {"deleted": deleted}):
            pass

    async def _sequence_before(self, start: Start, tail: int) -> int:
        if start.value in ("new", "all"):
            return tail if start.value == "new" else 0
        moment = parse_time(start.value) if isinstance(start.value, str) else self._kernel.now() - start.value
        log = self._kernel.log
        return await log.stream.last_before(moment, (await log.info()).state)

    async def status(self, name: str) -> Status:
        for status in await self._scripts.collect(store.SUBSCRIPTION_STATUS, {"names": [name]}):
            return status
        raise NotFound(f"There is no subscription {shown(name)}; create it with a PUT.")

    async def page(self, after: str, limit: int) -> tuple[list[Status], str | None]:
        """In order of name, with the name to go on after."""
        names, last = await page_of_names(self._scripts, self.definitions.kind, after, limit)
        return await self._scripts.collect(store.SUBSCRIPTION_STATUS, {"names": names}), last

    async def every(self) -> list[Status]:
        """In order of name."""
        statuses, last = await self.page("", _STATUSES_AT_ONCE)
        while last:
            more, last = await self.page(last, _STATUSES_AT_ONCE)
            statuses += more
        return statuses

    async def pause(self, name: str, paused: bool, receipt: str | None, version: str | None = None) -> Status:
        args = {"name": name, "paused": paused, "version": version}
        status = await self._scripts.call(store.PAUSE_SUBSCRIPTION, args, receipt)
        await self._kernel.copies.copy_now(self.definitions.kind, name)
        return status

    async def delete(self, name: str, receipt: str | None) -> None:
        refuse_system_name(name)
        await self._kernel.gate.require_open()
        await self._scripts.call(store.DELETE_SUBSCRIPTION, {"name": name}, receipt)
        await self._kernel.copies.copy_now(self.definitions.kind, name)
