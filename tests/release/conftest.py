import pytest
from aiohttp import web

pytest.register_assert_rewrite("tests.release.differences", "tests.release.features")

from tests.release.releases import RELEASES  # noqa: E402


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
async def provider(aiohttp_server):
    """The URL of a stand-in for a provider, whose jobs end only by webhook, unless their id ends in `polled`."""

    async def answer(request):
        status = "completed" if request.path.endswith("polled") else "in_progress"
        return web.json_response({"status": status, "usage": {"input_tokens": 3, "output_tokens": 4}})

    app = web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", answer)
    server = await aiohttp_server(app, host="127.0.0.1", auto_decompress=False)
    return f"http://127.0.0.1:{server.port}"
