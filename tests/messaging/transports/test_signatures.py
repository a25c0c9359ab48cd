import asyncio
import base64
import json
import logging

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from sidecar.core.settings import SettingsError
from tests.harness.waiting import eventually

PATH = "/v1/subscriptions/work"
KEY = base64.b64encode(bytes(range(224, 256))).decode()
SECRET, NEWER = f"whsec_{KEY}", f"whsec_{base64.b64encode(b'n' * 24).decode()}"


async def listening_agent(aiohttp_server):
    """Its URL, and a function that awaits the next request's body and headers."""
    requests = asyncio.Queue()

    async def note(request):
        requests.put_nowait((await request.read(), dict(request.headers)))
        return web.json_response({"status": "done"})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", note)
    server = await aiohttp_server(app, host="127.0.0.1")
    return f"http://127.0.0.1:{server.port}/", lambda: asyncio.wait_for(requests.get(), 10)


async def test_a_callback_is_signed_with_the_secret_in_force(sidecar, aiohttp_server):
    url, called = await listening_agent(aiohttp_server)
    await sidecar.subscribe(callback={"url": url}, secret=SECRET)

    async def request_after(changes):
        (await sidecar.patch(PATH, changes)).ok()
        await sidecar.publish(data="é\n")
        return await called()

    body, headers = await request_after({"max_attempts": 2})
    assert Webhook(SECRET).verify(body, headers)["id"] == headers["webhook-id"]
    body, headers = await request_after({"secret": NEWER})
    assert Webhook(NEWER).verify(body, headers)["event"]["data"] == "é\n"
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body, headers)
    assert "webhook-signature" not in (await request_after({"secret": None}))[1]


async def test_a_status_request_is_signed_with_a_declared_secret(fleet, aiohttp_server):
    url, called = await listening_agent(aiohttp_server)
    declared = {"work": {"types": ["job.>"], "status_url": url}}
    sidecar = await fleet.start(
        watchdog_tick=0.05, watchdog_stale=0.1, subscriptions=json.dumps(declared), subscriptions__work__secret=SECRET
    )
    await sidecar.publish()
    delivery = await sidecar.take()

    body, headers = await called()

    Webhook(SECRET).verify(body, headers, json_parse=False)
    assert headers["webhook-id"].startswith(f"status_{delivery['id']}_")


async def test_the_secret_is_shown_nowhere(fleet, sidecar, caplog):
    caplog.set_level(logging.DEBUG, "sidecar")
    replies = [await sidecar.put(PATH, {"secret": SECRET}), await sidecar.patch(PATH, {"max_attempts": 2})]
    replies += [await sidecar.post(f"{PATH}/pause"), await sidecar.get(PATH)]
    assert [it.ok()["signed"] for it in replies] == [True] * 4
    await eventually(lambda: fleet.audit("subscription.paused"))
    replies += [await sidecar.get(it) for it in ("/v1/subscriptions", "/v1/audit", "/metrics")]
    assert {it.status for it in replies[4:]} == {200}

    shown = str([[it.body for it in replies], await fleet.audit(), [vars(it) for it in caplog.records]])
    assert KEY[:12] not in shown
    assert "signed" not in (await sidecar.put(PATH)).ok()


async def test_a_bad_secret_is_refused_without_being_quoted(sidecar):
    for bad in [KEY, SECRET[:26], f"{SECRET}!", [SECRET], "", "whsec_" + "A" * 44, "whsec_" + KEY[:40] * 3]:
        detail = (await sidecar.patch(PATH, {"secret": bad})).problem(400)

        assert "'secret'" in detail and KEY[:12] not in detail


async def test_nor_is_a_secret_quoted_from_a_body_that_is_not_json(sidecar):
    detail = (await sidecar.put(PATH, f'{{"secret": "{SECRET}",}}'.encode())).problem(400)

    assert "near" in detail and KEY[-12:] not in detail


async def test_a_declared_secret_that_is_empty_stops_the_start(fleet):
    with pytest.raises(SettingsError, match="'secret'"):
        await fleet.start(subscriptions__work__secret="")
