from sidecar.core.formats.times import parse_time
from sidecar.messaging.queues import subscriptions
from tests.messaging.queues.steps import troubled_subscriptions


async def listed(sidecar, **query):
    return (await sidecar.get("/v1/subscriptions", **query)).ok()


async def names(sidecar, **query):
    return [it["name"] for it in (await listed(sidecar, **query))["subscriptions"]]


async def details(sidecar, name="work"):
    return (await sidecar.get(f"/v1/subscriptions/{name}", details="true")).ok()["details"]


async def test_subscriptions_are_searched_and_sorted_with_the_worst_trouble_first(fleet, sidecar, monkeypatch):
    monkeypatch.setattr(subscriptions, "_STATUSES_AT_ONCE", 2)
    await sidecar.subscribe("x-Ünattended", ["mail.sent"])
    await sidecar.publish("mail.sent")
    await troubled_subscriptions(sidecar)
    assert (await listed(sidecar, sort="trouble"))["troubled"] == 5
    await fleet.advance("2m")

    first = await listed(sidecar, sort="trouble", details="true", limit=4)
    rest = await listed(sidecar, sort="Trouble", details="true", cursor=first["cursor"])

    assert (first["total"], first["troubled"], rest["cursor"]) == (7, 6, None)
    assert [it["details"]["troubles"] for it in first["subscriptions"] + rest["subscriptions"]] == [
        ["full", "unattended"],
        *([it] for it in ("breaker", "unattended", "dead", "paused", "held")),
        [],
    ]
    assert await names(sidecar, sort="backlog", limit=4) == ["z-full", "y-breaker", "u-held", "x-Ünattended"]
    assert await names(sidecar, sort="oldest", limit=2) == ["x-Ünattended", "u-held"]
    assert await names(sidecar, sort="dead", limit=2) == ["w-dead", "calm"]
    assert await names(sidecar, sort="in_flight", limit=1) == ["u-held"]
    assert await names(sidecar, sort="name") == await names(sidecar)
    assert await names(sidecar, search=" üNAT ") == await names(sidecar, search="MAIL.") == ["x-Ünattended"]
    assert await names(sidecar, search="*") == []
    assert "cursor" in (await sidecar.get("/v1/subscriptions", sort="dead", cursor=b"calm".hex())).problem(400)


async def test_details_give_times_and_only_on_request(fleet, sidecar):
    await sidecar.subscribe(breaker={"failures": 1, "cooldown": "10m"})
    assert [(await details(sidecar))[it] for it in ("oldest_at", "trial_at")] == [None, None]
    await sidecar.publish()
    await sidecar.nack(await sidecar.take())
    before = await details(sidecar)
    assert parse_time(before["trial_at"]) >= parse_time(before["oldest_at"]) + 600

    await fleet.advance("11m")

    assert await details(sidecar) == before | {"trial_at": None, "troubles": ["breaker", "unattended"]}
    assert "details" not in await sidecar.status()


async def test_a_pause_or_resume_of_a_version_that_has_passed_does_nothing(sidecar, other):
    async def steer(verb, version=None, **options):
        return await other.post(f"/v1/subscriptions/work/{verb}", version=version, **options)

    await sidecar.subscribe()
    active = (await details(sidecar))["version"]
    for _ in range(2):
        assert (await steer("pause", active, headers={"Idempotency-Key": "k"})).ok()["paused"]
    paused = (await details(sidecar))["version"]
    (await steer("resume", paused)).ok()
    (await steer("pause")).ok()

    (await steer("resume", paused)).problem(409, "subscription_changed")
    (await other.post("/v1/subscriptions/work/resume?version=")).problem(400)
    assert (await sidecar.status())["paused"]

    (await sidecar.delete("/v1/subscriptions/work")).ok()
    await sidecar.subscribe()
    (await steer("pause", active)).problem(409, "subscription_changed")
    assert not (await sidecar.status())["paused"]
