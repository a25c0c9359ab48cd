import pytest
from aiohttp import web

pytest.register_assert_rewrite("tests.api.openapi.barrage", "tests.api.openapi.contract", "tests.api.openapi.stage")

from tests.work.jobs.calls import start  # noqa: E402
from tests.work.jobs.provider import StandIn  # noqa: E402


@pytest.fixture
async def provider(aiohttp_server):
    """Stands in for every provider and every agent's URL, whatever the method."""
    stand_in, app = StandIn(), web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", stand_in.handle)
    server = await aiohttp_server(app, host="127.0.0.1")
    stand_in.url = f"http://127.0.0.1:{server.port}"
    return stand_in


@pytest.fixture
async def sidecar(fleet, provider):
    return await start(fleet, provider)
