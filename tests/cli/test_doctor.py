import time

import pytest

from sidecar.cli.doctor import redis_checks
from sidecar.cli.doctor.findings import Findings
from tests.harness import faults
from tests.harness.doctor import troubles


async def test_it_passes_fit_backends_and_creates_nothing(own_fleet, bare_cli):
    bare_cli.variables |= own_fleet.variables("writer")
    report = (await (await bare_cli.start("doctor")).exits()).out
    assert all(part in report for part in ("never evicts", "append-only", "will create it", "0 errors, 2 warnings"))
    async with own_fleet.redis_client() as redis:
        assert await redis.keys() == []

    await own_fleet.start()
    findings = (await bare_cli.run("doctor", "--json", "--strict", code=1)).json["findings"]
    assert findings[-1] == {"area": "Namespace", "level": "ok", "says": "Both backends hold it whole.", "mend": None}


async def test_it_finds_each_fault_of_the_backends(own_fleet, monkeypatch):
    sidecar = await own_fleet.start()
    await sidecar.publish(data="x" * 100_000)
    await sidecar.stop()
    before = await troubles(own_fleet)
    await faults.reconfigure_stream(own_fleet, "log", max_bytes=110_000, discard="old")
    for name, value in (("appendonly", "no"), ("maxmemory-policy", "allkeys-lru")):
        await faults.configure_redis(own_fleet, name, value)
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(redis_checks.time, "time", lambda: now() - 30)
        after = await troubles(own_fleet)
    for part in (
        "warning The log stream uses",
        "error The log stream has been edited",
        "error It may evict",
        "no append",
        "s ahead",
    ):
        assert (part in before, part in after) == (False, True), part


async def test_it_names_lost_data_and_backends_that_are_away(own_fleet, nowhere):
    await (await own_fleet.start()).stop()
    await faults.flush_redis(own_fleet)
    assert "error Redis has lost" in await troubles(own_fleet)
    away = await troubles(own_fleet, nats_url=f"nats://a:hush@{nowhere}", redis_url=f"redis://:hush@{nowhere}")
    assert (away.count("error It cannot be reached"), "hush" in away) == (2, False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"tick": "soon"}, "error SIDECAR_TICK"),
        ({"nats_replicas": 3}, "error It is a single server"),
        ({"redis_min_replicas": 1}, "error It has 0 of the 1 replicas"),
        ({"tik": 1}, "warning Ignoring the unknown variable SIDECAR_TIK"),
        ({"listen": "0.0.0.0:7400"}, "error SIDECAR_LISTEN"),
        ({"policies__a": "{}", "subscriptions__s": "{}"}, "warning The subscription s is declared"),
        ({"providers__p__kind": "openai"}, "warning This sidecar does not poll p"),
        ({"providers__p__kind": "openai", "ingress_listen": 7402}, "warning The ingress refuses"),
    ],
)
async def test_it_finds_faults_of_the_settings(fleet, settings, expected):
    assert expected in await troubles(fleet, **settings)


@pytest.mark.parametrize(
    "setting", ["nats_credentials", "api_token_file", "providers__p__api_key_file", "nats_tls_cert"]
)
async def test_a_secret_in_place_of_its_path_is_not_repeated(fleet, setting):
    for secret in ("hush", "/hush", "a/hush", "-----BEGIN\n" + "hush" * 100):
        found = await troubles(fleet, providers__p__kind="openai", **{setting: secret})
        assert ("error SIDECAR_" in found, "hush" in found) == (True, False)


async def test_it_names_a_missing_file_in_a_folder_that_exists(fleet, tmp_path):
    assert f"cannot read {tmp_path}/absent" in await troubles(fleet, nats_credentials=tmp_path / "absent")


async def test_it_notices_a_namespace_for_which_nats_has_no_room(own_fleet):
    sidecar = await own_fleet.start(ready=False, log_max_bytes="1024TiB")
    await sidecar.until_closed("max_file_store")
    found = await troubles(own_fleet)
    assert ("error NATS has granted" in found, "warning A sidecar has begun to create it" in found) == (True, True)


@pytest.mark.parametrize(("version", "level"), [("2.8.4", "error"), ("2.9.0", "ok"), ("2.10.1-beta", "ok")])
def test_versions_compare_as_numbers(version, level):
    found = Findings("NATS")
    found.version("NATS", version, (2, 9))
    assert found.all[0].level == level
