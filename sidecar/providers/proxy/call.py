"""One call, from its estimate to its settlement."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote

from aiohttp import ClientResponse, web
from multidict import CIMultiDict

from sidecar.api.http.inflating import inflated_start
from sidecar.api.http.replies import problem_reply
from sidecar.core.errors import SidecarError
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.formats.names import shown
from sidecar.messaging.budgets.models import BudgetExhausted
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.providers.provider import Provider
from sidecar.providers.proxy import bill, metering, usage_chunk
from sidecar.providers.proxy.bill import LONGEST_MODEL, Reported
from sidecar.providers.proxy.facilities import Facilities
from sidecar.providers.proxy.headers import end_to_end, for_provider
from sidecar.providers.proxy.models import CallRecord, Usage
from sidecar.providers.proxy.options import read_options
from sidecar.providers.proxy.payment import Payment
from sidecar.providers.proxy.picking import Scalar
from sidecar.providers.proxy.rate_limits import pause_for
from sidecar.providers.proxy.reading import BodyReader, is_event_stream, is_media, media_type
from sidecar.providers.proxy.target import Target
from sidecar.providers.proxy.upload import Upload
from sidecar.providers.proxy.upstream import Exchange
from sidecar.providers.settings import Kind
from sidecar.providers.usage import UsageFormat
from sidecar.work.spending.models import CostCapReached

# How much of an error, or of a new job, may be read before the caller is answered.
HELD_BYTES = 1024 * 1024
# Their chats report no usage in a stream unless it is asked for. Mistral's always does, and refuses the option.
_ASKED_FOR_USAGE = (Kind.OPENAI, Kind.ANTHROPIC, Kind.GEMINI)


class Call:
    """Every call, recorded or not, is reserved before it is sent, and settled once, however it ends."""

    def __init__(
        self,
        facilities: Facilities,
        provider: Provider,
        target: Target,
        request: web.Request,
        delivery: str | None = None,
    ) -> None:
        self._facilities = facilities
        self._provider = provider
        self._target = target
        self._request = request
        self._options = options = read_options(request.headers, provider.settings)
        self._began = time.monotonic()
        self._record = CallRecord(provider.name, target.operation, options.traceparent, time.time())
        self._asked_paths = _request_paths(target)
        may_name_model = target.unlisted_path and media_type(request.headers) == "application/json"
        self._upload = Upload(request, ("model",) if may_name_model else self._asked_paths)
        self._payment = Payment(facilities, provider, target, options, self._upload, delivery)
        self._saved: int | None = None  # by a replay
        self._job_tenant: str | None = None
        self._usage_filter: usage_chunk.UsageChunkFilter | None = None
        self._exchange = Exchange(facilities.session, provider)
        self._reader: BodyReader | None = None
        self._held = b""  # of the reply: read, and not yet passed on
        self._reply_headers: CIMultiDict[str] = CIMultiDict()
        self._registering: asyncio.Task[object] | None = None
        self._reads_reply = bool(options.budgets) or options.job is not None or self._payment.is_priced
        self._response: web.StreamResponse | None = None  # once the caller may have its status

    async def serve(self, is_token: Callable[[str], bool]) -> web.StreamResponse:
        headers = for_provider(self._provider, self._request.headers, is_token, self._reads_reply)
        try:
            return await self._answer(headers)
        except SidecarError as error:
            if self._response is not None:
                # Too late for a status. A close before the last chunk, or short of the length, fails any client.
                self._record.error = error.code
                if self._request.transport:
                    self._request.transport.close()
                return self._response
            self._record.status, self._record.error = error.status, error.code
            reply = problem_reply(error, for_an_sdk=True)
            # Anthropic's SDK would sleep through a Retry-After of weeks.
            is_far_off = isinstance(error, BudgetExhausted) and (error.retry_after or 0) > WAIT_SECONDS
            is_lasting = isinstance(error, DeliveryLost | CostCapReached)
            if is_far_off or is_lasting or (self._exchange.was_sent and self._creates_job):
                reply.headers["x-should-retry"] = "false"
            return reply
        except (asyncio.CancelledError, ConnectionError):
            self._record.error = None if self._exchange.is_whole and self._record.status else "caller_left"
            raise
        finally:
            if self._registering and not self._registering.done():
                self._registering.add_done_callback(lambda _: self._finish())
            else:
                self._finish()

    async def _answer(self, headers: CIMultiDict[str]) -> web.StreamResponse:
        await self._prepare()
        return await self._forward(headers)

    async def _forward(self, headers: CIMultiDict[str]) -> web.StreamResponse:
        if self._registers:
            await self._facilities.registrar.require_ready()
        await self._payment.reserve()
        if self._registers:
            self._job_tenant = await self._facilities.caller.tenant_for(None, self._payment.bill.tenant)
        self._record.admitted_after = time.monotonic() - self._began
        self._ask_for_usage(headers)
        await (self._open_even_if_left(headers) if self._registers else self._open(headers))
        return await self._relay()

    @property
    def _model(self) -> str | None:
        model = self._target.inference and (self._target.model or self._upload.fields.get("model"))
        return model[:LONGEST_MODEL] if isinstance(model, str) else None

    @property
    def _creates_job(self) -> bool:
        """True also while it cannot be told."""
        kind, upload = self._target.job_kind, self._upload
        if kind is None or kind.background_field is None:
            return kind is not None or self._target.starts_unwatched_job
        return bool(upload.fields.get(kind.background_field, not (upload.is_read and upload.is_readable)))

    @property
    def _registers(self) -> bool:
        return self._options.job is not None and self._target.job_kind is not None and self._creates_job

    @property
    def _usage_formats(self) -> tuple[UsageFormat, ...]:
        own, usual = self._target.inference and self._target.inference.usage, self._provider.adapter.usage_formats
        return (own, *usual) if own else usual

    async def _prepare(self) -> None:
        """Read as much of the request as its estimates need."""
        if self._target.inference and (self._payment.is_priced or self._provider.settings.ask_usage):
            await self._upload.spool()  # SDKs write the model and the options after the messages
        elif self._asked_paths or self._request.content.is_eof():
            await self._upload.read_start()
        await self._payment.estimate()

    def _ask_for_usage(self, headers: CIMultiDict[str]) -> None:
        settings, fields = self._provider.settings, self._upload.fields
        is_needed = self._payment.needs_usage and settings.kind in _ASKED_FOR_USAGE
        is_wanted = is_needed if settings.ask_usage is None else settings.ask_usage
        is_silent = fields.get("stream") is True and fields.get("stream_options.include_usage") is not True
        is_chat = (self._target.post_path or "").endswith("/completions")
        if is_wanted and is_silent and is_chat and (size := self._upload.ask_for_usage()):
            headers["Content-Length"], headers["Accept-Encoding"] = str(size), "identity"
            self._usage_filter = usage_chunk.UsageChunkFilter()

    async def _open_even_if_left(self, headers: CIMultiDict[str]) -> None:
        """Once the provider has the request, hanging up would not stop the job, but only lose its id."""
        failure: SidecarError | None = SidecarError()

        async def open_call() -> None:
            nonlocal failure
            try:
                await self._open(headers)
                failure = None
            except SidecarError as error:
                failure = error

        self._registering = self._facilities.background.errand(open_call())
        try:
            await asyncio.wait([self._registering])
        finally:
            if not (self._exchange.was_sent and self._upload.is_read):
                self._registering.cancel()
        if failure:
            raise failure

    async def _open(self, headers: CIMultiDict[str]) -> None:
        """Send the request, and do all that must come before the caller is answered."""
        reply = await self._exchange.send(self._request.method, self._target.url, headers, self._upload)
        self._record.answered_after = time.monotonic() - self._began
        self._reply_headers = end_to_end(reply.headers)
        is_plain = reply.headers.get("Content-Encoding", "identity").lower() == "identity"
        if self._usage_filter and is_plain and media_type(reply.headers) == "text/event-stream":
            self._reply_headers.popall("Content-Length", None)
        else:
            self._usage_filter = None
        if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
            await self._take_refusal(reply)
        else:
            await self._take_success(reply)

    async def _take_refusal(self, reply: ClientResponse) -> None:
        body = b""
        try:
            await self._hold()
            body = inflated_start(self._held, reply.headers.get("Content-Encoding", ""), HELD_BYTES)
        finally:
            # Its headers alone are reason enough, should its body break.
            is_limited = reply.status == HTTPStatus.TOO_MANY_REQUESTS
            now, account = self._facilities.now(), self._payment.account
            if account and is_limited and (seconds := pause_for(self._provider, reply.headers, body, now)):
                await account.pause(seconds)
        if (reply.status >= 500 or reply.status == HTTPStatus.REQUEST_TIMEOUT) and self._creates_job:
            self._reply_headers["x-should-retry"] = "false"
        self._hide_key(body)

    def _hide_key(self, body: bytes) -> None:
        """Some providers repeat the key that they refuse, and the caller is not meant to have it."""
        headers = CIMultiDict((name, self._provider.redact(value)) for name, value in self._reply_headers.items())
        hidden = self._provider.redact_body(body)
        if hidden != body and self._exchange.is_whole and len(body) < HELD_BYTES:
            self._held = hidden
            headers.popall("Content-Encoding", None)
            headers["Content-Length"] = str(len(self._held))
        self._reply_headers = headers

    async def _take_success(self, reply: ClientResponse) -> None:
        inference, kind = self._target.inference, self._target.job_kind
        is_stream = is_event_stream(reply.headers)
        may_have_usage = inference or (self._target.unlisted_path and not is_media(reply.headers))
        paths = ("id", *bill.REPLY_PATHS, *metering.usage_paths(self._usage_formats)) if may_have_usage else ()
        if kind and self._registers:
            id_field = (is_stream and kind.streamed_id_field) or kind.id_field
            self._reader = reader = BodyReader((*paths, id_field), reply.headers)
            try:
                await self._hold(until=lambda: is_stream and reader.peek(id_field) is not None)
            except SidecarError as error:
                if reader.peek(id_field) is None:
                    raise
                job_id = await self._register(reader.peek(id_field))
                raise type(error)(f"{error.detail} It created the job {shown(job_id)}, which is registered.") from None
            self._reply_headers["Sidecar-Job-Id"] = quote(await self._register(reader.peek(id_field)))
            return
        self._reader = BodyReader(paths, reply.headers) if paths else None
        if self._creates_job and not is_stream:
            await self._hold()  # an SDK retries a body that breaks, and only a header can tell it not to

    async def _register(self, found_id: Scalar | None) -> str:
        assert self._target.job_kind
        return await self._facilities.registrar.register(
            self._provider, self._target.job_kind, found_id, self._options, self._job_tenant
        )

    async def _hold(self, until: Callable[[], bool] = bool) -> None:
        held = bytearray(self._held)
        while not (self._exchange.is_whole or len(held) >= HELD_BYTES or until()):
            held += await self._read()
        self._held = bytes(held)

    async def _read(self) -> bytes:
        piece = await self._exchange.read()
        if self._reader:
            self._reader.feed(piece)
        return self._usage_filter.feed(piece, self._exchange.is_whole) if self._usage_filter else piece

    async def _next_piece(self) -> bytes:
        """What the caller gets next."""
        return await self._read()

    async def _relay(self) -> web.StreamResponse:
        exchange, request, headers = self._exchange, self._request, self._reply_headers
        reply = exchange.reply
        assert reply
        if not exchange.is_whole and reply.content.is_eof():
            piece = await self._next_piece()
            self._held += piece
        self._record.status = reply.status
        if exchange.is_whole:
            # Its headers and body leave in one write.
            return web.Response(status=reply.status, reason=reply.reason, headers=headers, body=self._held or None)
        self._response = response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        try:
            await response.prepare(request)
            piece, self._held = self._held, b""
            if piece:
                await response.write(piece)
            while not exchange.is_whole:
                await response.write(await self._next_piece())
        except ConnectionError:
            self._record.error = "caller_left"  # a write can find that out before aiohttp cancels this handler
        return response

    def _finish(self) -> None:
        record = self._record
        self._exchange.close()
        self._upload.close()
        record.model = self._model
        record.usage = self._usage()
        if record.usage and (path := self._target.unlisted_path):
            self._facilities.recent_usage.note(self._provider.name, path, record.usage)
        if record.is_replayed:
            self._payment.settle_replay(self._saved)
        else:
            self._payment.settle(self._exchange, self._reported(record.usage))
        record.ended_after = time.monotonic() - self._began
        self._facilities.report(record)

    def _reported(self, usage: Usage | None) -> Reported:
        return Reported(usage, self._reader.found() if self._reader else {})

    def _usage(self) -> Usage | None:
        if not self._reader:
            return None
        fields, inference, path = self._reader.found(), self._target.inference, self._target.unlisted_path
        if path and "id" in fields and str(fields["id"]) in path.split("/"):
            return None  # a cancel or an update shows a stored object, with what an earlier call used
        is_final = self._exchange.is_whole or (inference is not None and not inference.has_running_totals)
        return metering.reported_usage(self._usage_formats, fields, is_final)


def _request_paths(target: Target) -> tuple[str, ...]:
    asked = ("model", *bill.REQUEST_PATHS, *usage_chunk.ASKED_FIELDS)
    paths = (*asked, *target.inference.output_caps) if target.inference else ()
    flag = target.job_kind.background_field if target.job_kind else None
    return (*paths, flag) if flag else paths
