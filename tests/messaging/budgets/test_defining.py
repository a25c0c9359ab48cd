import pytest

from sidecar.core.settings import SettingsError
from tests.harness.faults import flush_redis, recover, until_audited
from tests.messaging.budgets.calls import ask, define, path, remaining, settle, show, take

DECLARED = {"budgets__llm__limits__requests__rate": "2", "budgets__llm__limits__requests__per": "30d"}


async def test_a_new_budget_is_full_and_its_burst_defaults_to_its_rate(sidecar, other):
    limits = {"requests": {"rate": 500, "per": "1m", "burst": 50}, "tokens": {"rate": 90000, "per": "1m"}}

    assert [(await sidecar.put(path(), {"limits": limits})).status for _ in range(2)] == [201, 200]

    shown = await show(other)
    assert shown["limits"]["tokens"] == {"rate": 90000, "per": 60, "burst": 90000}
    assert (shown["remaining"], shown["waiting"]) == ({"requests": 50, "tokens": 90000}, 0)


async def test_a_put_never_refills_a_bucket(sidecar):
    await define(sidecar, tokens=100)
    await take(sidecar, tokens=60)

    assert (await define(sidecar, tokens=100))["remaining"] == {"tokens": 40}
    assert (await define(sidecar, tokens=500, requests=3))["remaining"] == {"tokens": 40, "requests": 3}
    assert (await define(sidecar, tokens=10))["remaining"] == {"tokens": 10}
    assert (await define(sidecar, tokens=100))["remaining"] == {"tokens": 10}


async def test_every_call_on_a_missing_budget_is_a_404(sidecar):
    calls = [ask(sidecar, wait=30), settle(sidecar, "t"), sidecar.post(path(verb="pause"), {"for": 1})]

    for call in (*calls, sidecar.get(path()), sidecar.delete(path())):
        assert "llm" in (await call).problem(404, "not_found")


async def test_the_list_pages_through_the_budgets(sidecar):
    for name in "cab":
        await define(sidecar, name, requests=1)

    first = (await sidecar.get("/v1/budgets", limit=2)).ok()
    second = (await sidecar.get("/v1/budgets", limit=2, cursor=first["cursor"])).ok()

    assert ([it["name"] for it in first["budgets"] + second["budgets"]], second["cursor"]) == (list("abc"), None)


async def test_a_declared_subscription_spends_a_declared_budget(fleet):
    sidecar = await fleet.start(subscriptions__work__types="job.>", subscriptions__work__budget="llm", **DECLARED)
    await sidecar.publish_many(5)

    assert len(await sidecar.next(max=5)) == 2
    assert await remaining(await fleet.start(**DECLARED)) == {"requests": 0}  # a second start does not refill it


async def test_the_environment_overrides_a_budget_in_the_config_file(fleet, tmp_path):
    file = tmp_path / "sidecar.toml"
    file.write_text('[budgets.llm.limits]\nrequests = {rate = 9, per = 1, burst = 4}\nTPM = {rate = 0.5, per = "1h"}\n')

    sidecar = await fleet.start(config=file, **DECLARED)

    assert (await show(sidecar))["limits"] == {
        "requests": {"rate": 2, "per": 30 * 86400, "burst": 4},
        "TPM": {"rate": 0.5, "per": 3600, "burst": 0.5},
    }


async def test_a_bad_declaration_stops_the_start_and_names_the_setting(fleet):
    with pytest.raises(SettingsError, match=r"(?i)budgets.*llm.*rate"):
        await fleet.start(**DECLARED | {"budgets__llm__limits__requests__rate": "nan"})


async def test_budgets_survive_the_loss_of_redis_with_full_buckets(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await define(sidecar, tokens=5)
    before = await define(sidecar, tokens=3)
    await take(sidecar, tokens=2)
    await define(sidecar, "deleted", tokens=1)
    await sidecar.delete(path("deleted"))

    await flush_redis(own_fleet)
    await recover(sidecar)

    assert (await sidecar.get("/v1/budgets")).ok()["budgets"] == [before]


async def test_changes_are_audited(fleet, sidecar):
    for rate in (1, 1, 2):
        await define(sidecar, requests=rate)
    await sidecar.post(path(verb="pause"), {"for": 5})
    await sidecar.post(path(verb="resume"))
    await sidecar.delete(path())

    await until_audited(fleet, "budget.deleted")

    actions = [record["action"] for record in await fleet.audit() if record.get("budget") == "llm"]
    assert actions == [f"budget.{action}" for action in ("created", "changed", "paused", "resumed", "deleted")]
