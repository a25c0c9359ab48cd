"""Asks a provider about the jobs that are late, as Redis hands them out."""

import asyncio
import random
import time
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp

from sidecar import __version__
from sidecar.api.http.outbound import PROVIDER_HEADER_BYTES, connector, only_once, read_answer
from sidecar.core.formats.limits import REQUEST_BYTES, WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.core.tracing.tracer import Tracer
from sidecar.providers.adapter import JobKind
from sidecar.providers.payloads import news_of, parse_leniently
from sidecar.providers.planning import kind_named
from sidecar.providers.provider import Provider
from sidecar.providers.retry_after import retry_after
from sidecar.work.jobs.models import Poll, Trouble
from sidecar.work.jobs.polls import PollReport, Polls
from sidecar.work.jobs.spans import note_poll

_AT_ONCE = 32
_ANSWER_SECONDS = 20
_QUOTED_CHARACTERS = 300
_LONGEST_HOLD_SECONDS = 3600
_USUAL_HOLD_SECONDS = 1
_OVERLOADED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE, 529)
_HEADERS = {"Accept": "application/json", "User-Agent": f"agent-sidecar/{__version__}"}


def can_poll(provider: Provider) -> bool:
    """A vendor's own host is of no use without a key, as at an ingress."""
    settings = provider.settings
    has_paths = any(kind.status_path for kind in provider.adapter.kinds)
    return bool(has_paths and settings.poll_share and (settings.api_key or settings.base_url))


class _Answer(NamedTuple):
    status: int
    text: str | None
    document: object
    pause: float


class _NoAnswer(Exception):
    def __init__(self, trouble: Trouble, hold: float = 0) -> None:
        self.report = PollReport(trouble=trouble, hold=hold)


class Poller:
    def __init__(self, kernel: Kernel, provider: Provider, tracer: Tracer | None) -> None:
        settings = provider.settings
        self._tracer = tracer
        self._kernel = kernel
        self._provider = provider
        self._polls = Polls(kernel, provider.name, settings.budget, settings.poll_share, _ANSWER_SECONDS)

    async def run(self) -> None:
        under_way: set[asyncio.Task[Any]] = set()
        async with aiohttp.ClientSession(
            connector=connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=PROVIDER_HEADER_BYTES,
            middlewares=[only_once],
        ) as session:
            while not self._kernel.draining:
                if len(under_way) >= _AT_ONCE:
                    await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
                    continue
                for poll in await outlast_outages(partial(self._polls.take, _AT_ONCE - len(under_way), WAIT_SECONDS)):
                    task = self._kernel.background.errand(self._poll(session, poll))
                    under_way.add(task)
                    task.add_done_callback(under_way.discard)
            if under_way:
                await asyncio.wait(under_way)

    async def _poll(self, session: aiohttp.ClientSession, poll: Poll) -> None:
        started_at = time.time()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                report = await self._ask(session, poll)
        except _NoAnswer as failure:
            report = failure.report
        except TimeoutError:
            report = PollReport(trouble=Trouble(f"The provider did not answer within {_ANSWER_SECONDS} s."))
        except (aiohttp.ClientError, OSError) as error:
            report = PollReport(trouble=self._trouble(f"The provider cannot be reached: {_cause(error)}"))
        result = "held" if report.hold else "failed" if report.trouble else "answered"
        self._kernel.meter.count("polls", self._provider.name, result)
        if self._tracer:
            note_poll(self._tracer, self._provider.name, poll, report, started_at)
        await outlast_outages(partial(self._polls.record, poll, report, random.random()))

    async def _ask(self, session: aiohttp.ClientSession, poll: Poll) -> PollReport:
        kind = kind_named(self._provider, poll.kind)
        path = kind and self._provider.status_path(kind)
        if not (kind and path):
            return PollReport(trouble=Trouble("The sidecar that was to poll it has no status path for its kind."))
        path = path.replace("{id}", quote(poll.key, safe="")).replace("{name}", quote(poll.id))
        answer = await self._get(session, kind, path)
        finding = kind.read_poll(answer.document)
        if finding is None:
            return PollReport(trouble=Trouble("The answer has no status where one was expected.", answer.status))
        if kind.reason and finding.status in kind.reason.statuses:
            more = await self._get(session, kind, path.partition("?")[0] + kind.reason.path)
            exact = kind.finding(kind.reason.read(more.document) or finding.status, answer.document)
            finding = exact if exact.outcome or not finding.outcome else finding
        return PollReport(news_of(finding, "poll", answer.text, self._kernel.log), pause=answer.pause)

    async def _get(self, session: aiohttp.ClientSession, kind: JobKind, path: str) -> _Answer:
        provider = self._provider
        headers = {**_HEADERS, **provider.adapter.headers, **kind.headers, **provider.own_headers()}
        async with session.get(provider.url(path), headers=headers, allow_redirects=False) as reply:
            body = await read_answer(reply)
        if body is None:
            raise _NoAnswer(Trouble(f"The answer is over the size limit of {REQUEST_BYTES} bytes."))
        body = provider.redact_body(body)
        pause = min(retry_after(reply.headers, self._kernel.now()) or 0, _LONGEST_HOLD_SECONDS)
        if not 200 <= reply.status < 300:
            said = self._trouble(f"The provider answered {reply.status}. {body.decode(errors='replace')}", reply.status)
            raise _NoAnswer(said, hold=(pause or _USUAL_HOLD_SECONDS) if reply.status in _OVERLOADED else 0)
        try:
            return _Answer(reply.status, *parse_leniently(body), pause)
        except ValueError as error:
            raise _NoAnswer(self._trouble(f"The answer is not understood. {error}", reply.status)) from None

    def _trouble(self, message: str, status: int | None = None) -> Trouble:
        return Trouble(self._provider.redact(message)[:_QUOTED_CHARACTERS].strip(), status)


def _cause(error: Exception) -> str:
    """A parser's complaint quotes a piece of the answer, which may have a piece of the key."""
    return (
        "it does not answer in HTTP"
        if isinstance(error, aiohttp.ClientResponseError | aiohttp.ClientPayloadError)
        else str(error)
    )
