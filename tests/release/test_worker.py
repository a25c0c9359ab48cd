"""`sidecar work` of today, whose sidecar is a release without a socket."""

from tests.cli.conftest import bare_cli  # noqa: F401


async def test_it_works_over_http_and_its_long_poll_ends_on_a_signal(fleet, release, bare_cli):  # noqa: F811
    released = await fleet.spawn(tree=release.tree)
    await released.publish()

    worker = await bare_cli.start("work", "work", "--types", "job.*", "--", "true", SIDECAR_URL=released.url)

    await worker.says("acked")
    await released.until_status(backlog=0, in_flight=0)
    await worker.stop()
