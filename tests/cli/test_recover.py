import os

import pytest


@pytest.fixture(params=["on the backends", "through the API"])
async def sidecar(request, own_fleet, bare_cli):
    sidecar = await own_fleet.start(tick=0.3)  # to notice the loss soon
    direct = own_fleet.variables("") | {"SIDECAR_LISTEN": "off"}
    bare_cli.variables |= direct if request.param == "on the backends" else {"SIDECAR_URL": sidecar.url}
    return sidecar


async def answer_on_a_terminal(cli, answer, code):
    keyboard, terminal = os.openpty()
    try:
        command = await cli.start("recover", stdin=terminal)
        await command.says("Recover now?")
        os.write(keyboard, answer)
        return await command.exits(code)
    finally:
        os.close(keyboard)
        os.close(terminal)


async def test_it_changes_nothing_until_it_is_told_to(own_fleet, sidecar, bare_cli):
    await sidecar.subscribe()
    await sidecar.publish(id="kept")
    assert "nothing to do" in (await bare_cli.run("recover")).out

    async def empty_redis():
        async with own_fleet.redis_client() as redis:
            await redis.flushall()
        await sidecar.until_closed("sidecar recover")

    await empty_redis()
    refused = await bare_cli.run("recover", input="y\n", code=1)
    assert all(heading in refused.out for heading in ("Gone:", "May repeat:"))
    assert "--yes" in refused.err
    await answer_on_a_terminal(bare_cli, b"n\n", code=1)
    assert not await sidecar.is_ready()

    assert "Recovered" in (await answer_on_a_terminal(bare_cli, b"y\n", code=0)).out
    await sidecar.until_ready()

    await empty_redis()
    assert (await bare_cli.run("recover", "--yes", "--json")).json["recovered"] is True
    await sidecar.until_ready()
    assert (await sidecar.take())["event"]["id"] == "kept"


async def test_absent_backends_are_one_line(bare_cli, nowhere):
    urls = {"SIDECAR_NATS_URL": f"nats://{nowhere}", "SIDECAR_REDIS_URL": f"redis://{nowhere}"}
    line = await bare_cli.fails("recover", "--yes", **urls)
    assert "Redis" in line or "NATS" in line
