"""Logins, TLS and the least rights."""

import base64
import json
import re
import secrets
from pathlib import Path

import nkeys
import pytest
import trustme

from sidecar.cli.local.servers import NatsServer, RedisServer, free_port
from sidecar.core.journal import JOURNAL
from sidecar.core.settings import SettingsError
from tests.core.process.test_backend_urls import assert_hands_off
from tests.harness import faults
from tests.harness.doctor import findings, troubles
from tests.harness.fleet import Fleet
from tests.harness.waiting import eventually
from tests.ops.namespace.steps import change, namespace, until_journalled, until_namespace
from tests.work.jobs import calls
from tests.work.jobs.provider import standing_in
from tests.work.runs.graphs import show, submit
from tests.work.state.calls import put, value

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/guides/security.md").read_text()
REDIS_USER, NATS_RIGHTS = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)
ERASURE_COMMANDS = re.search(r"\[Erasure\].* needs `(.*?)`", PAGE)[1]
JOURNAL_COMMANDS = re.search(r"\[The journal\].* needs `(.*?)`", PAGE)[1]
FORMAT_2_SUBJECTS = re.search(r"```conf\n(.*?)```", PAGE, re.DOTALL)[1].splitlines(True)
JOURNAL_SUBJECTS, BLOB_SUBJECTS, ARCHIVE_SUBJECTS, OUTPUT_SUBJECTS, *_ = FORMAT_2_SUBJECTS


def issue(authority, path, name="127.0.0.1"):
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(path)
    return path


async def test_client_certificates_from_a_private_authority_and_their_renewal(own_fleet, binaries, tmp_path):
    authority, trusted = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(trusted)
    own, client = issue(authority, tmp_path / "server.pem"), issue(trustme.CA(), tmp_path / "client.pem")
    port = free_port()
    redis_options = [f"tls-port {port}", f"tls-cert-file {own}", f"tls-key-file {own}", f"tls-ca-cert-file {trusted}"]
    nats_options = [f'tls {{ cert_file: "{own}", key_file: "{own}", ca_file: "{trusted}", verify: true }}']
    with (
        NatsServer(binaries, tmp_path / "tls-nats", options=nats_options) as nats,
        RedisServer(binaries, tmp_path / "tls-redis", options=redis_options),
    ):
        urls = {"nats_url": f"tls://127.0.0.1:{nats.port}", "redis_url": f"rediss://127.0.0.1:{port}"}
        files = {"nats_tls_ca": trusted, "redis_tls_ca": trusted, "nats_tls_cert": client, "redis_tls_cert": client}
        sidecar = await own_fleet.start(ready=False, **urls, **files)
        misnamed = await own_fleet.start(
            ready=False, namespace="other", redis_url=f"rediss://localhost:{port}", redis_tls_ca=trusted
        )
        await sidecar.until_closed("NATS cannot be reached")
        await misnamed.until_closed("mismatch")

        issue(authority, tmp_path / "new.pem").replace(client)
        await sidecar.until_ready()
        await assert_hands_off(sidecar)
        await sidecar.stop()


async def test_nats_without_tls_is_refused_when_tls_was_asked_for(fleet):
    sidecar = await fleet.start(ready=False, nats_url=fleet.nats.url.replace("nats://", "tls://"))
    await sidecar.until_closed("secure connection")


def key_pair(prefix):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(secrets.token_bytes(32), prefix)))


def jwt(signer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    body = {"jti": "a", "iat": 1, "iss": signer.public_key.decode(), "sub": subject.public_key.decode(), "name": "n"}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": claims | {"version": 2}})
    signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{encoded(signer.sign(signed.encode()))}"


async def test_a_credentials_file_and_a_token(own_fleet, binaries, tmp_path):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    account, system = key_pair(nkeys.PREFIX_BYTE_ACCOUNT), key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    free = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = free | dict.fromkeys(("conn", "disk_storage", "mem_storage", "streams", "consumer"), -1)
    accounts = {
        account.public_key.decode(): jwt(operator, account, type="account", limits=limits),
        system.public_key.decode(): jwt(operator, system, type="account"),
    }
    options = [
        f'operator: "{jwt(operator, operator, type="operator")}"',
        f"system_account: {system.public_key.decode()}",
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}",
    ]
    (tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\r\n{jwt(account, user, type='user', **free)}\r\n"
        "------END NATS USER JWT------\r\n"
        f"-----BEGIN USER NKEY SEED-----\r\n{user.seed.decode()}\r\n------END USER NKEY SEED------\r\n"
    )
    logins = [
        (options, {"nats_credentials": tmp_path / "user.creds"}),
        (["authorization { token: t0k }"], {"nats_token": "t0k"}),
    ]
    for number, (options, login) in enumerate(logins):
        with NatsServer(binaries, tmp_path / f"nats-{number}", options=options) as nats:
            sidecar = await own_fleet.start(namespace=number, nats_url=nats.url, **login)
            await assert_hands_off(sidecar)
            await sidecar.stop()


@pytest.fixture
async def guarded(binaries, tmp_path, no_errors_logged, request):
    """Servers with the documented users, and the settings to log in with. A test may add commands and subjects."""
    commands, subjects = getattr(request, "param", ("", ""))
    permissions = NATS_RIGHTS.replace("publish: [\n", f"publish: [\n{subjects}")
    rights = f"authorization {{ users: [{{ user: prod, password: PASSWORD, {permissions} }}] }}"
    with (
        NatsServer(binaries, tmp_path / "nats", options=[rights]) as nats,
        RedisServer(binaries, tmp_path / "redis", options=[" ".join(f"{REDIS_USER} {commands}".split())]) as redis,
    ):
        fleet = Fleet(nats, redis, tmp_path)
        (tmp_path / "password").write_text("PASSWORD\n")
        users = {"namespace": "prod", "nats_user": "prod", "redis_user": "prod"}
        yield fleet, users | {f"{name}_password_file": tmp_path / "password" for name in ("nats", "redis")}
        await fleet.close()


def granting(commands=JOURNAL_COMMANDS, subjects=JOURNAL_SUBJECTS):
    return pytest.mark.parametrize("guarded", [(commands, subjects)], indirect=True, ids=[""])


async def assert_nothing_was_refused(fleet):
    async with fleet.redis_client() as redis:
        assert {entry["object"] for entry in await redis.acl_log()} <= {"client|setinfo"}
    assert "Violation" not in fleet.nats.log_file.read_text()


def commands_in(paths):
    return set(re.findall(r'redis\.call\(\s*"([A-Z]+)"', "".join(path.read_text() for path in paths)))


@pytest.mark.parametrize(
    ("guarded", "durability"),
    [(("", ""), "redis"), ((JOURNAL_COMMANDS, JOURNAL_SUBJECTS + ARCHIVE_SUBJECTS), "journal")],
    indirect=["guarded"],
)
async def test_the_documented_rights_are_enough(guarded, durability):
    fleet, login = guarded
    async with standing_in() as provider:
        sidecar = await calls.start(fleet, provider, tick=0.2, durability=durability, **login)
        await assert_hands_off(sidecar)
        artifact = (await sidecar.post("/v1/artifacts", b"bytes")).ok()
        assert (await sidecar.get(artifact["url"])).body == b"bytes"
        await submit(sidecar, {"a": {"to": "work"}})
        write = {"space": "s", "key": "k", "incr": {"n": 1}}
        await sidecar.ack(await sidecar.take(), state=[write], job={"provider": "openai", "id": "j"})
        await calls.hook(sidecar, calls.ended("j"))
        assert (await show(sidecar, wait=10))["state"] == "done"
        for path in ("/v1/leases/l", "/v1/once/o"):
            (await sidecar.post(path)).ok()
        for path in ("/v1/signals", "/v1/agents", "/v1/audit?run=r&wait=5", "/v1/audit/verify", "/v1/recovery"):
            (await sidecar.get(path)).ok()
        stores = {it["name"] for it in (await sidecar.get("/v1/stores")).ok()["stores"]}
        assert len(stores - {"archive"}) == 5 + (durability == "journal")
        assert (await namespace(sidecar))["durability"] == durability
        await sidecar.stop()
    await assert_nothing_was_refused(fleet)


def test_no_documented_right_is_spare():
    usual, extra = ({it.upper() for it in re.findall(r"\+(\w+)", text)} for text in (REDIS_USER, JOURNAL_COMMANDS))
    # Of all scripts, since some are loaded only with traces.
    scripts, journals = set((ROOT / "sidecar").rglob("*.lua")), set(JOURNAL.lua.rglob("*.lua"))
    scripts -= set((ROOT / "sidecar/ops/clock").rglob("*.lua"))  # which run only on the Redis of `sidecar dev`
    erasures = set((ROOT / "sidecar/ops/erasure").rglob("*.lua"))
    assert {it.upper() for it in re.findall(r"\+(\w+)", ERASURE_COMMANDS)} == commands_in(erasures) - usual
    assert usual == commands_in(scripts - journals - erasures) | {"EVAL", "EVALSHA", "INFO", "SELECT", "WAIT"}
    assert extra == commands_in(journals) - usual


@granting()
async def test_the_journals_rights_are_enough_to_migrate_rebuild_and_go_back(guarded):
    fleet, login = guarded
    sidecar = await fleet.start(durability="redis", **login)
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    await put(sidecar, "early", 1)
    (await change(sidecar, "journal")).ok()
    await until_journalled(sidecar)
    await put(sidecar, "large", "x" * 200_000)

    await faults.flush_redis(fleet)
    await faults.back_in_service(sidecar)

    assert (await value(sidecar, "early"), await value(sidecar, "large")) == (1, "x" * 200_000)
    assert len(await faults.remaining(sidecar)) == 2
    assert (await change(sidecar, "redis")).ok()["durability"] == "redis"
    await sidecar.stop()
    await assert_nothing_was_refused(fleet)


@pytest.mark.parametrize(
    ("guarded", "lacking"),
    [((JOURNAL_COMMANDS.replace("+zscan", ""), JOURNAL_SUBJECTS), "ZSCAN"), ((JOURNAL_COMMANDS, ""), "prod_journal")],
    indirect=["guarded"],
)
async def test_a_migration_names_the_right_that_it_waits_for_and_work_goes_on(guarded, lacking):
    fleet, login = guarded
    assert re.search(f"error The journal cannot start.*{lacking}", await troubles(fleet, durability="journal", **login))
    first = await fleet.start(durability="redis", **login)
    await first.publish("other.news")
    (advice,) = [it for it in await findings(fleet, durability="redis", **login) if it.area == "Durability"]
    assert (advice.level, lacking in advice.mend) == ("note", True)

    sidecar = await fleet.start(durability="journal", **login)

    view = await until_namespace(sidecar, lambda it: it["durability_pending"])
    assert (view["durability"], view["format"]) == ("redis", 1)
    assert lacking in view["durability_pending"]
    assert lacking in (await change(first, "journal")).problem(503)
    await assert_hands_off(sidecar)


async def test_a_user_that_lacks_a_command_opens_nothing_and_is_told_which(guarded):
    fleet, login = guarded
    async with fleet.redis_client() as redis:
        await redis.execute_command("ACL", "SETUSER", "prod", "-zpopmin")
        sidecar = await fleet.start(ready=False, **login)
        await sidecar.until_closed("may not run ZPOPMIN")
        assert await redis.keys() == []


async def test_a_rotated_password_serves_the_next_connect_and_none_is_ever_logged(guarded, tmp_path):
    fleet, login = guarded
    (tmp_path / "redis-password").write_text("PASSWORD")
    sidecar = await fleet.spawn(
        log_level="debug", **login | {"redis_password_file": tmp_path / "redis-password"}, fresh=True
    )
    async with fleet.redis_client() as redis:
        await redis.execute_command("ACL", "SETUSER", "prod", "resetpass", ">SECOND")
        await redis.execute_command("CLIENT", "KILL", "USER", "prod")
    reason = await sidecar.until_closed("password")

    (tmp_path / "redis-password").write_text("")
    await eventually(lambda: "stays in force" in sidecar.log_file.read_text())
    (tmp_path / "redis-password").write_text("SECOND")
    await faults.back_in_service(sidecar)
    assert not re.search("PASSWORD(?!:)|SECOND", reason + sidecar.log_file.read_text())


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"nats_credentials": __file__}, "SIDECAR_NATS_CREDENTIALS"),
        ({"nats_credentials": "/nowhere"}, "SIDECAR_NATS_CREDENTIALS"),
        ({"nats_tls_ca": __file__}, "SIDECAR_NATS_TLS_CA"),
        ({"nats_tls_key": __file__}, "SIDECAR_NATS_TLS_CERT"),
        ({"redis_tls_cert": "/nowhere"}, "SIDECAR_REDIS_TLS_CERT"),
        ({"nats_user": "a"}, "SIDECAR_NATS_PASSWORD"),
    ],
)
async def test_a_login_of_no_use_stops_the_start(fleet, settings, complaint):
    with pytest.raises(SettingsError, match=complaint):
        await fleet.start(**settings)
