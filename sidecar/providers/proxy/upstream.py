"""One request to a provider and its reply, with none of an HTTP client's usual help."""

import asyncio
from types import SimpleNamespace

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from sidecar.api.http.outbound import PROVIDER_HEADER_BYTES, connector, only_once
from sidecar.core.errors import SidecarError, drop_frames
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.names import shown
from sidecar.providers.provider import Provider
from sidecar.providers.proxy.models import ProviderBrokeOff, ProviderTimeout, ProviderUnreachable
from sidecar.providers.proxy.upload import Upload

_CONNECT_SECONDS = 10
_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)


def open_session() -> aiohttp.ClientSession:
    tracing = aiohttp.TraceConfig()
    tracing.on_request_headers_sent.append(_note_sending)
    return aiohttp.ClientSession(
        connector=connector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_field_size=PROVIDER_HEADER_BYTES,
        middlewares=(only_once,),
        trace_configs=[tracing],
    )


async def _note_sending(session: object, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx["was_sent"] = True


class Exchange:
    def __init__(self, session: aiohttp.ClientSession, provider: Provider) -> None:
        self.reply: aiohttp.ClientResponse | None = None
        self.is_whole = False
        self._session = session
        self._provider = provider
        self._patience = provider.settings.reply_timeout
        self._traced = {"was_sent": False}  # the reply keeps this, so it must not lead back to the reply

    @property
    def was_sent(self) -> bool:
        """At least in part."""
        return self._traced["was_sent"]

    async def send(self, method: str, url: URL, headers: CIMultiDict[str], upload: Upload) -> aiohttp.ClientResponse:
        """Returns once the reply's headers are in."""
        clock, is_waiting = asyncio.get_running_loop().time, True

        def on_progress() -> None:
            if is_waiting and not silence.expired():
                silence.reschedule(clock() + self._patience)

        try:
            # aiohttp's own timeout for reading starts only after the upload, which may stall too.
            async with asyncio.timeout(self._patience) as silence:
                self.reply = await self._session.request(
                    method,
                    url,
                    headers=headers,
                    data=upload.body(on_progress),
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=self._patience),
                    trace_request_ctx=self._traced,
                )
        except _FAILURES as failure:
            raise self._explain(failure) from None
        finally:
            is_waiting = False
        return self.reply

    async def read(self) -> bytes:
        assert self.reply
        try:
            # aiohttp's own timeout does not run out after it has met a malformed chunk.
            async with asyncio.timeout(self._patience):
                piece = await self.reply.content.readany()
        except _FAILURES as failure:
            raise self._explain(failure) from None
        self.is_whole = not piece or (self.reply.content.at_eof() and not self.reply.content.exception())
        return piece

    def close(self) -> None:
        """Hangs up, which cancels the call, unless the reply was whole and its connection is back in the pool."""
        if self.reply:
            self.reply.close()

    def _explain(self, failure: Exception) -> SidecarError:
        drop_frames(failure)  # aiohttp keeps it
        # Never the failure's own text, which may quote a URL or a header with a key in it.
        who = f"The provider {shown(self._provider.name)}"
        if not self.was_sent:
            return ProviderUnreachable(f"{who} cannot be reached: {_cause(failure)}. The call was not sent.")
        if isinstance(failure, TimeoutError):
            silence = describe_duration(self._patience)
            return ProviderTimeout(f"{who} was silent for {silence}. The call may have gone through.")
        return ProviderBrokeOff(f"{who} broke off, or did not answer in HTTP. The call may have gone through.")


def _cause(failure: Exception) -> str:
    causes = {
        TimeoutError: "connecting timed out",
        aiohttp.ClientConnectorCertificateError: "its certificate is not trusted",
        aiohttp.ClientSSLError: "the TLS handshake failed",
        aiohttp.ClientConnectorDNSError: "its host name was not found",
    }
    return next((text for kind, text in causes.items() if isinstance(failure, kind)), "connecting failed")
