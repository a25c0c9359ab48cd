"""A reverse proxy on loopback, with TLS and a path prefix, as an operator would put before a sidecar."""

import ssl
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import trustme
from aiohttp import web
from yarl import URL

PREFIX = "/tools/sidecar"
_PER_HOP = {"connection", "transfer-encoding", "keep-alive"}


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _PER_HOP}


@asynccontextmanager
async def proxy_to(upstream):
    """Gives an object with the proxy's `url`. While its `refuses` is in a path, that gets a 502."""
    proxy = SimpleNamespace(url=None, refuses=None)

    async def forward(request):
        if proxy.refuses and proxy.refuses in request.path:
            raise web.HTTPBadGateway
        url = URL(upstream + request.raw_path.removeprefix(PREFIX), encoded=True)
        options = {"headers": _passed_on(request.headers), "data": await request.read() or None}
        async with session.request(request.method, url, allow_redirects=False, **options) as answer:
            response = web.StreamResponse(status=answer.status, headers=_passed_on(answer.headers))
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            return response

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    app = web.Application()
    app.router.add_route("*", PREFIX + "/{rest:.*}", forward)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            proxy.url = f"https://127.0.0.1:{runner.addresses[0][1]}{PREFIX}"
            yield proxy
        finally:
            await runner.cleanup()
