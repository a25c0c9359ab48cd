"""What a release does with what only the current code can put into a subscription."""

from standardwebhooks import Webhook

from tests.cli.running import Cli
from tests.messaging.transports.test_signatures import KEY, SECRET, listening_agent


async def test_a_release_keeps_a_secret_without_showing_it_or_calling_unsigned(fleet, release, aiohttp_server):
    url, called = await listening_agent(aiohttp_server)
    released, current = await fleet.spawn("writer", tree=release.tree), await fleet.start("writer")
    await current.subscribe(callback={"url": url}, secret=SECRET)

    replies = [await released.post(f"/v1/subscriptions/work/{verb}") for verb in ("pause", "resume")]
    replies.append(await released.get("/v1/subscriptions"))
    assert KEY[:12] not in str([it.ok() for it in replies])

    for id in await released.publish_many(10):
        assert Webhook(SECRET).verify(*await called())["event"]["id"] == id


async def test_a_release_works_and_changes_a_described_subscription_and_keeps_its_description(fleet, release):
    released, current = await fleet.spawn(tree=release.tree), await fleet.start()
    await current.subscribe(description="Works.", input_schema={"type": "object"})

    assert "description" not in await released.subscribe(max_attempts=3)
    assert await released.publish_many(2) == await released.work_off()
    kept = {"description": "Works.", "input_schema": {"type": "object"}, "max_attempts": 3}
    assert kept.items() <= (await current.status()).items()


async def test_the_work_command_makes_do_with_a_release_that_has_no_patch(fleet, release, tmp_path):
    released, cli = await fleet.spawn(tree=release.tree), Cli(tmp_path)
    cli.variables["SIDECAR_URL"] = released.url
    await released.subscribe("tuned", max_in_flight=7)
    try:
        for name, max_in_flight in (("tuned", 7), ("new", 1000)):
            worker = await cli.start("work", name, "--types", "a", "--", "true")
            await worker.says("Working on")
            assert {"types": ["a"], "max_in_flight": max_in_flight}.items() <= (await released.status(name)).items()
    finally:
        await cli.close()
