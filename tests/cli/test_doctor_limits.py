"""On a NATS with too little room, the doctor and /readyz name settings, and those settings work."""

import json
import re

import nkeys
import pytest

from tests.core.process.test_backends import NATS_RIGHTS, jwt, key_pair
from tests.harness.doctor import findings
from tests.harness.faults import crash
from tests.messaging.artifacts.steps import upload
from tests.ops.audit.trails import add_block, until_indexed

GIB = 2**30


async def limit(fleet, limits, rights=""):
    users = f"users: [{{ user: u, password: p, {rights} }}]"
    fleet.nats.options = [f"accounts {{ A {{ jetstream {{ {limits} }}, {users} }} }}", "no_auth_user: u"]
    await crash(fleet.nats)


async def room(fleet, **settings):
    return [it for it in await findings(fleet, **settings) if it.area == "Room" and it.level != "ok"]


def settings_in(text):
    return {name.lower(): value for name, value in re.findall(r"SIDECAR_(\w+)=(\w+)", text)}


async def reason_of(fleet, **settings):
    sidecar = await fleet.start(ready=False, **settings)
    await sidecar.until_closed("JetStream has no room")
    reason = (await sidecar.get("/readyz")).json["reason"]
    await sidecar.stop()
    return reason


async def assert_all_streams_fit(fleet, **settings):
    sidecar = await fleet.start(**settings)
    await upload(sidecar, b"bytes")
    for number in range(17):
        await add_block(fleet, sidecar, f"e{number}")
    await until_indexed(fleet)
    assert [it for it in await room(fleet, **settings) if it.level == "error" or "account" in it.says] == []


@pytest.mark.parametrize(
    ("limits", "taken", "says"),
    [
        ("max_file: 5G", 0, "4.7 GiB"),
        (f"max_file: {12 * GIB}", 8 * GIB, "4.0 GiB"),
        (f"disk_max_stream_bytes: {GIB}", 0, "at most 1.0 GiB a stream"),
    ],
)
async def test_the_doctor_and_readyz_name_settings_that_fit_the_account(own_fleet, limits, taken, says):
    await limit(own_fleet, limits)
    if taken:
        async with own_fleet.jetstream() as jetstream:
            await jetstream.add_stream(name="other", max_bytes=taken)
    (found,) = await room(own_fleet)
    assert (found.level, says in found.says) == ("error", True)

    # The start that fails leaves streams behind, with limits that are too high.
    assert found.mend in await reason_of(own_fleet)
    await assert_all_streams_fit(own_fleet, **settings_in(found.mend))


async def test_no_room_for_the_later_streams_is_a_warning_also_in_a_running_namespace(own_fleet):
    await limit(own_fleet, f"max_file: {8 * GIB}")
    await (await own_fleet.start()).stop()
    (found,) = await room(own_fleet)
    assert (found.level, "Uploads may be refused" in found.says) == ("warning", True)
    await assert_all_streams_fit(own_fleet, **settings_in(found.mend))


async def test_a_limit_that_cannot_be_raised_so_far_is_an_error(own_fleet):
    await limit(own_fleet, f"max_file: {14 * GIB}")
    await (await own_fleet.start()).stop()
    (found,) = await room(own_fleet, log_max_bytes="12GiB")
    assert (found.level, found.mend in await reason_of(own_fleet, log_max_bytes="12GiB")) == ("error", True)
    await assert_all_streams_fit(own_fleet, **settings_in(found.mend))


async def test_too_few_streams(own_fleet):
    await limit(own_fleet, "max_streams: 2")
    (found,) = await room(own_fleet)
    assert (found.level, found.mend) == ("error", "Raise the account's max_streams by 3.")
    assert found.mend in await reason_of(own_fleet)
    await limit(own_fleet, "max_streams: 3")
    assert [it.level for it in await room(own_fleet, namespace="other")] == ["error"]
    await limit(own_fleet, "max_streams: 5")
    await assert_all_streams_fit(own_fleet)


async def test_the_servers_own_limit_shows_once_it_has_refused_a_stream(own_fleet):
    own_fleet.nats.options = [f"jetstream {{ max_file_store: {5 * GIB} }}"]
    await crash(own_fleet.nats)
    (found,) = await room(own_fleet)
    assert (found.level, "max_file_store" in found.says) == ("note", True)

    reason = await reason_of(own_fleet)
    (found,) = await room(own_fleet)
    assert (found.level, found.mend in reason) == ("error", True)
    await assert_all_streams_fit(own_fleet, **settings_in(found.mend))


async def test_readyz_names_sizes_that_work_when_the_server_refuses_a_higher_limit(own_fleet):
    own_fleet.nats.options = [f"jetstream {{ max_file_store: {8 * GIB} }}"]
    await crash(own_fleet.nats)
    await (await own_fleet.start()).stop()
    assert await room(own_fleet) == []
    assert [it.level for it in await room(own_fleet, log_max_bytes="9GiB")] == ["note"]
    settings = settings_in(await reason_of(own_fleet, log_max_bytes="9GiB"))
    assert settings["log_max_bytes"] == "4096MiB"
    await own_fleet.start(**settings)


async def test_a_user_who_may_not_ask_gets_a_note_and_then_settings_all_the_same(own_fleet):
    await limit(own_fleet, f"max_file: {5 * GIB}", NATS_RIGHTS)
    (found,) = await room(own_fleet, namespace="prod")
    assert (found.level, "$JS.API.INFO" in found.mend) == ("note", True)
    settings = settings_in(await reason_of(own_fleet, namespace="prod"))
    await upload(await own_fleet.start(namespace="prod", **settings), b"bytes")


@pytest.mark.parametrize("tier", ["R1", "R3"])
async def test_an_account_with_tiers(own_fleet, tmp_path, tier):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    account, system = key_pair(nkeys.PREFIX_BYTE_ACCOUNT), key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    free = dict.fromkeys(("subs", "data", "payload"), -1)
    tiers = {tier: {"disk_storage": 5 * GIB, "streams": -1, "consumer": -1}}
    accounts = {
        account.public_key.decode(): jwt(
            operator, account, type="account", limits=free | {"conn": -1, "tiered_limits": tiers}
        ),
        system.public_key.decode(): jwt(operator, system, type="account"),
    }
    own_fleet.nats.options = [
        f'operator: "{jwt(operator, operator, type="operator")}"',
        f"system_account: {system.public_key.decode()}",
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}",
    ]
    await crash(own_fleet.nats)
    login = {"nats_credentials": tmp_path / "user.creds"}
    login["nats_credentials"].write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **free)}\n------END NATS USER JWT------\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    (found,) = await room(own_fleet, **login)
    assert (found.level, found.mend in await reason_of(own_fleet, **login)) == ("error", True)
    settings = settings_in(found.mend)
    if tier == "R3":
        assert settings["nats_replicas"] == "3"
    else:
        await upload(await own_fleet.start(**login, **settings), b"bytes")
