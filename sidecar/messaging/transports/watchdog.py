"""Asks the agent about a delivery that has been silent for long. Only the agent's answer can end the claim."""

import asyncio
import logging
import re
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import quote

import aiohttp
from msgspec import Raw

from sidecar.api.http.outbound import connector, read_answer
from sidecar.core.errors import OUTAGES, SidecarError
from sidecar.core.formats.documents import NULL, as_object, read_document
from sidecar.core.formats.fields import Choice
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.signatures import signed_headers
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues.models import Claim, DeliveryLost, Extend, Nack
from sidecar.messaging.queues.service import Queues

log = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(r"\{(delivery|run|task|event)\}")
ANSWER_SECONDS = 10
_AT_ONCE = 16


class _Status(Choice):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class _Answer(Model, forbid_unknown_fields=False):
    status: _Status
    ack: Raw = NULL
    error: str | None = None
    progress: Raw = NULL


class Watchdog:
    def __init__(self, kernel: Kernel, queues: Queues, tick: float, stale: float) -> None:
        self._kernel = kernel
        self._queues = queues
        self._tick = tick
        self._stale = stale
        self._due: dict[str, float] = {}  # when each watched delivery is next worth a look, on Redis's clock
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._tick)
            with suppress(*OUTAGES):
                await self.run_once()

    async def run_once(self) -> None:
        """Costs no request of any kind unless a delivery with a status_url is older than the stale period."""
        now = self._kernel.now()
        watched = {claim.id: (claim, url) for claim in self._queues.handouts if (url := self._url_for(claim))}
        self._due = {id: self._due.get(id, claim.since / 1000 + self._stale) for id, (claim, _) in watched.items()}
        if suspects := [id for id, due in self._due.items() if due <= now]:
            await self._kernel.gate.require_open()
            for id, due_in in await self._queues.handouts.suspect(suspects, self._stale):
                self._due[id] = now + (due_in or self._stale)
                if not due_in:
                    self._kernel.background.errand(self._probe(*watched[id]))

    def _url_for(self, claim: Claim) -> str | None:
        subscriptions = self._queues.subscriptions
        subscription = subscriptions.definitions.by_name.get(claim.subscription)
        template = subscription and subscription.settings["status_url"]
        if not template:
            return None
        head = claim.head
        values = {"delivery": claim.id, "run": head.run, "task": head.task, "event": head.id}
        url = _PLACEHOLDER.sub(lambda found: quote(values[found[1]] or "", safe=""), template)
        return url if subscriptions.may_call(url) else None

    def _headers_for(self, claim: Claim) -> dict[str, str]:
        subscription = self._queues.subscriptions.definitions.by_name.get(claim.subscription)
        # The signature does not cover the URL, so the id names the delivery.
        return signed_headers(subscription.record.secret if subscription else None, f"status_{claim.id}_{random_id()}")

    async def _probe(self, claim: Claim, url: str) -> None:
        try:
            async with self._slots:
                status, body = await _get(url, self._headers_for(claim))
            if status == HTTPStatus.NOT_FOUND:
                await outlast_outages(
                    partial(
                        self._queues.dispatcher.release,
                        [claim.id],
                        "The agent does not know this delivery.",
                        costs=True,
                    )
                )
            elif status == HTTPStatus.OK and body is not None:
                await outlast_outages(partial(self._act_on, claim.id, decode(_Answer, read_document(body))))
            else:
                _report(claim, f"It answered {status}.")
        except DeliveryLost:
            pass
        except (aiohttp.ClientError, OSError, TimeoutError, ValueError, SidecarError) as error:
            _report(claim, error.detail if isinstance(error, SidecarError) else type(error).__name__)

    async def _act_on(self, delivery_id: str, answer: _Answer) -> None:
        settler = self._queues.settler
        if answer.status is _Status.RUNNING:
            await settler.extend(delivery_id, Extend(progress=answer.progress), never_shorten=True)
        elif answer.status is _Status.DONE:
            await settler.ack(delivery_id, {} if answer.ack == NULL else as_object(answer.ack, "'ack'"))
        else:
            await settler.nack(delivery_id, Nack(error=answer.error))


async def _get(url: str, headers: dict[str, str]) -> tuple[int, bytes | None]:
    timeout = aiohttp.ClientTimeout(total=ANSWER_SECONDS)
    session = aiohttp.ClientSession(connector=connector(), timeout=timeout, headers=headers)
    async with session, session.get(url, allow_redirects=False) as reply:
        return reply.status, await read_answer(reply)


def _report(claim: Claim, reason: str) -> None:
    log.warning("a status_url gave no usable answer", extra={"subscription": claim.subscription, "reason": reason})
