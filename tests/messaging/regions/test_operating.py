"""What an operator sees of the links, and the least that regions need of each other."""

import json
import re
import sys
from contextlib import ExitStack

import trustme

from sidecar.cli.local.servers import NatsServer, RedisServer
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.core.process.test_backends import ROOT, issue
from tests.harness.doctor import findings
from tests.harness.fleet import Fleet
from tests.harness.waiting import eventually
from tests.messaging.regions.test_calls import FRA, holders, until_reached
from tests.ops.erasure.test_erasure import erase
from tests.ops.metrics.scraping import scrape
from tests.work.leases.calls import acquire, path, release


async def about_regions(fleet, **settings):
    return "\n".join(f"{it.level} {it.says}" for it in await findings(fleet, **settings) if it.area == "Regions")


async def test_the_doctor_status_and_metrics_show_a_link_its_clock_and_its_cut(world, bare_cli):  # noqa: F811
    fra, _ = await world.start("fra", "sin", send=["job.>"])
    settings = await world.settings("fra")
    assert re.fullmatch(r"ok The region sin answers.*\nok The clock.*", await about_regions(world["fra"], **settings))
    await world["sin"].advance("1h")
    assert re.search(r"warning .* sin is 3[56]\d\d\.\d s ahead", await about_regions(world["fra"], **settings))
    misled = settings | {"regions__sao__nats_url": settings["regions__sin__nats_url"]}
    assert "error The nats_url of 'sao' leads to the region sin" in await about_regions(world["fra"], **misled)
    assert (await scrape(fra)).value("region_connected", peer="sin") == 1

    world.cut("sin")
    await fra.publish(data="x" * 5000)
    (await fra.post(path(), headers={"Sidecar-Region": "sin"})).problem(503)

    async def shows_the_cut():
        seen = await scrape(fra)
        return seen.value("region_connected") == 0 and seen.value("region_held_bytes") > 5000 and seen

    seen = await eventually(shows_the_cut)
    assert (seen.value("region_pending"), seen.value("region_held_limit_bytes")) == (1, 2**30)
    assert seen.value("region_call_seconds_count", peer="sin", outcome="unavailable") == 1
    assert "error The region sin is out of reach" in await about_regions(world["fra"], **settings)
    assert re.search(r"^sin +down +1 .* of 1", (await bare_cli.run("status", "--url", fra.url)).out, re.MULTILINE)


async def test_spaces_that_are_global_on_one_side_are_named_on_both_until_they_agree(world, bare_cli):  # noqa: F811
    fra, sin = await world.start("fra", "sin")

    async def give(sidecar, scope, *spaces):
        for space in spaces:
            (await sidecar.put(f"/v1/spaces/{space}", {"scope": scope})).ok()

    async def until_warned(*expected):
        async def both_say_it():
            found = [peer["warnings"] for region in world.fleets for peer in (await world.status(region)).values()]
            return found == [[it.format(peer=peer) for it in expected] for peer in ("sin", "fra")]

        await eventually(both_say_it)

    says = "The space {} is global in {} but not in {}, so the two do not share it.".format
    await give(fra, "global", "plans")
    await until_warned(says("plans", "fra", "sin"))
    for region, settings in {"fra": await world.settings("fra"), "sin": {}}.items():
        assert f"warning {says('plans', 'fra', 'sin')}" in await about_regions(world[region], **settings)
    for command in ("status", "region"):
        assert "plans" in (await bare_cli.run(command, "--url", sin.url)).out
    await give(sin, "global", "plans")
    await until_warned()
    await give(fra, "local", "plans")
    await until_warned(says("plans", "sin", "fra"))
    await give(sin, "local", "plans")
    await until_warned()

    many = [f"s{number:02}" for number in range(22)]
    await give(sin, "global", *many)
    rest = "Further spaces that are global only here or only in {peer}: 2."
    await until_warned(*(says(space, "sin", "fra") for space in many[:20]), rest)


async def test_the_command_and_the_mcp_tool_take_a_lease_of_another_region(world, bare_cli):  # noqa: F811
    fra, sin = await world.start("fra", "sin")
    lease = ("lease", "lock", "--url", sin.url, "--region", "fra", "--", sys.executable, "-c", "")
    grant = await acquire(fra)

    async def tool(name, **arguments):
        call = {"name": name, "arguments": {"name": "lock", "region": "fra", **arguments}}
        reply = await sin.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        return json.loads(reply.ok()["result"]["content"][0]["text"])

    await bare_cli.run(*lease, code=75)
    assert (await tool("acquire_lease"))["code"] == "lease_held"
    await release(fra, grant)
    await bare_cli.run(*lease)
    token = (await tool("acquire_lease"))["token"]
    assert await holders(fra) == ["agent@sin"]
    assert (await tool("release_lease", token=token))["released"]


async def test_regions_need_only_each_others_nats_with_tls_and_the_documented_rights(binaries, tmp_path):
    rights = re.search(r"```hcl\n(.*?)```", (ROOT / "docs/guides/security.md").read_text(), re.DOTALL)[1]
    authority, trusted, password = trustme.CA(), tmp_path / "ca.pem", tmp_path / "password"
    authority.cert_pem.write_to_path(trusted)
    password.write_text("PASSWORD\n")
    certificate = issue(authority, tmp_path / "own.pem")
    tls = f'tls {{ cert_file: "{certificate}", key_file: "{certificate}", ca_file: "{trusted}", verify: true }}'
    files = {"nats_tls_ca": trusted, "nats_tls_cert": certificate, "nats_password_file": password}
    pairs, servers, fleets = (("fra", "sin"), ("sin", "fra")), {}, {}
    with ExitStack() as stack:
        for own, peer in pairs:
            users = f"{{ user: own, password: PASSWORD }}\n{rights.replace('sin', peer)}"
            nats = NatsServer(binaries, tmp_path / own, options=[tls, f"authorization {{ users: [\n{users}] }}"])
            servers[own] = stack.enter_context(nats)
            redis = stack.enter_context(RedisServer(binaries, tmp_path / f"{own}-redis"))
            fleets[own] = Fleet(nats, redis, tmp_path)

        def settings(own, peer):
            theirs = files | {"nats_url": f"tls://127.0.0.1:{servers[peer].port}", "nats_user": own}
            mine = files | {"nats_url": f"tls://127.0.0.1:{servers[own].port}", "nats_user": "own"}
            theirs = {f"regions__{peer}__{name}": value for name, value in (theirs | {"send": "job.>"}).items()}
            return mine | theirs | {"namespace": "prod", "region": own}

        try:
            fra, sin = [await fleets[own].start(**settings(own, peer)) for own, peer in pairs]
            await until_reached(sin)
            await fra.subscribe()
            await sin.publish(run="r")
            assert (await fra.take(wait=30))["event"]["sidecarregion"] == "sin"
            await acquire(fra)
            (await sin.post(path(), {"wait": 1}, headers=FRA)).problem(409, "lease_held")
            await erase(sin, run="r")
            assert await fra.events(types="job.>") == []
            assert "error" not in await about_regions(fleets["sin"], **settings("sin", "fra"))
            assert not [it for it in servers.values() if "Violation" in it.log_file.read_text()]

            # The login says which region calls, so one region cannot pass for another.
            renamed = settings("sin", "fra") | {"region": "sao"}
            assert "may not publish to sidecar.prod.from.sao" in await about_regions(fleets["sin"], **renamed)
        finally:
            for it in fleets.values():
                await it.close()
