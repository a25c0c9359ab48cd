"""A release pauses and resumes a budget without recording why."""

from tests.messaging.budgets.calls import define, path, show


async def test_a_releases_pause_is_never_put_down_to_an_earlier_cause(fleet, release):
    released, current = await fleet.spawn("old", tree=release.tree), await fleet.start("new")
    await define(current, requests=5)
    seen = (await current.post(path(verb="pause"), {"for": "2h"})).ok()

    (await released.put(path(), {"limits": {"requests": {"rate": 6, "per": 1}}})).ok()
    assert [it["agent"] for it in (await show(current))["paused_by"]] == ["new"]

    (await released.post(path(verb="resume"))).ok()
    assert (await show(current))["paused_by"] == []
    (await released.post(path(verb="pause"), {"for": "1h"})).ok()
    now = await show(current)
    assert now["paused_by"] == []
    (await current.post(f"{path(verb='resume')}?if_pause_id={seen['pause_id']}")).problem(412, "pause_changed")
    (await current.post(f"{path(verb='resume')}?if_pause_id={now['pause_id']}")).ok()
