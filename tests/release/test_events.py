"""Events in a namespace that a release works too."""

from tests.messaging.events.test_one_runs_events import RUN, amid_others, fetched_for
from tests.messaging.events.test_ordinary_input import LONG_SUBJECT, S3_TYPE


async def test_what_a_release_logged_is_found_by_its_run_and_stays_a_duplicate(fleet, release):
    released = await fleet.spawn("my agent", tree=release.tree)
    await amid_others(released, "old")
    current = await fleet.start("my agent")

    assert await fetched_for(current, RUN) <= 2
    assert (await current.publish(id="old"))["duplicate"]
    await current.publish(id="new")
    assert (await released.publish(id="new"))["duplicate"]


async def test_an_event_that_a_release_could_not_read_waits_until_it_has_gone(fleet, release):
    released, current = await fleet.spawn("elder", tree=release.tree), await fleet.start()
    await current.subscribe(types=[S3_TYPE, "job.ready"])
    await released.publish(id="plain")
    events = [{"type": S3_TYPE, "id": "type"}, {"type": "job.ready", "subject": LONG_SUBJECT, "id": "subject"}]

    for event in events:
        assert "elder" in (await current.post("/v1/events", event)).problem(409, "upgrade_pending")
    released.terminate()
    assert await released.exit_code() == 0
    (await current.post("/v1/events", events)).ok()

    assert await current.work_off() == ["plain", "type", "subject"]
