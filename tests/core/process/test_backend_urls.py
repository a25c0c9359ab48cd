"""Each form of URL reaches its kind of server."""

import subprocess

import pytest
import redis.asyncio
import trustme

from sidecar.cli.local.servers import NatsServer, RedisServer, free_port
from sidecar.core.settings import SettingsError
from tests.harness.fleet import clean_environment
from tests.harness.waiting import eventually


async def assert_hands_off(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    await sidecar.ack(await sidecar.take(), emit=[{"type": "job.next", "id": "emitted"}])
    assert await sidecar.work_off() == ["emitted"]


@pytest.fixture
def sentinel_port(own_fleet, binaries, tmp_path):
    port, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {own_fleet.redis.port} 1\n")
    command = [binaries.redis, config, "--sentinel"]
    with subprocess.Popen(command, env=clean_environment(**binaries.env), stdout=subprocess.DEVNULL) as sentinel:
        yield port
        sentinel.kill()


async def test_passwords_a_database_and_a_dead_server_in_the_list(own_fleet, binaries, tmp_path):
    with NatsServer(binaries, tmp_path / "guarded", options=['authorization { user: a, password: "p@ss" }']) as nats:
        async with own_fleet.redis_client() as client:
            await client.config_set("requirepass", "p@ss")
        nats_url = f"nats://a:p%40ss@127.0.0.1:{free_port()},nats://a:p%40ss@127.0.0.1:{nats.port}"
        redis_url = f"redis://:p%40ss@127.0.0.1:{own_fleet.redis.port}/3"
        for wrong in (
            {"nats_url": nats_url.replace("p%40", "hunter")},
            {"redis_url": redis_url.replace("p%40", "hunter")},
        ):
            refused = await own_fleet.start(ready=False, **{"nats_url": nats_url, "redis_url": redis_url} | wrong)
            assert "hunter" not in await refused.until_closed("Authorization" if "nats_url" in wrong else "password")

        sidecar = await own_fleet.start(nats_url=nats_url, redis_url=redis_url)

        await assert_hands_off(sidecar)
        await sidecar.stop()


async def test_sentinel_names_the_master(own_fleet, sentinel_port):
    url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel_port}/main"

    await assert_hands_off(await own_fleet.start(redis_url=url))


async def test_a_cluster_is_asked_who_owns_the_namespace(own_fleet, binaries, tmp_path):
    def node(name):
        return RedisServer(binaries, tmp_path / name, options=["cluster-enabled yes", f"cluster-port {free_port()}"])

    with node("owner") as owner, node("other") as other:
        async with redis.asyncio.Redis(port=owner.port) as first, redis.asyncio.Redis(port=other.port) as second:
            await first.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            bus = (await first.config_get("cluster-port"))["cluster-port"]
            await second.execute_command("CLUSTER", "MEET", "127.0.0.1", owner.port, bus)

            async def has_met():
                return b"cluster_state:ok" in await second.execute_command("CLUSTER", "INFO")

            await eventually(has_met)
        sidecar = await own_fleet.start(redis_url=f"redis+cluster://127.0.0.1:{other.port}")

        await assert_hands_off(sidecar)
        await sidecar.stop()


async def test_tls_to_both_backends_checks_their_certificates(own_fleet, binaries, tmp_path, monkeypatch):
    authority, trusted, own = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    port = free_port()
    redis_options = [f"tls-port {port}", f"tls-cert-file {own}", f"tls-key-file {own}", "tls-auth-clients no"]
    nats_options = [f'tls {{ cert_file: "{own}", key_file: "{own}" }}']
    with (
        NatsServer(binaries, tmp_path / "tls-nats", options=nats_options) as nats,
        RedisServer(binaries, tmp_path / "tls-redis", options=redis_options),
    ):
        urls = {"nats_url": f"tls://127.0.0.1:{nats.port}", "redis_url": f"rediss://127.0.0.1:{port}"}
        for name, url in urls.items():
            doubtful = await own_fleet.start(ready=False, namespace=name, **{name: url})
            await doubtful.until_closed("CERTIFICATE_VERIFY_FAILED")
            await doubtful.stop()

        monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
        sidecar = await own_fleet.start(**urls)

        await assert_hands_off(sidecar)
        await sidecar.stop()


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("rediss://127.0.0.1:1?ssl_cert_reqs=CERT_NONE", "'ssl_cert_reqs' is of no use: it must be none, optional or"),
        ("rediss://127.0.0.1:1?ssl_cert_reqs=none&ssl_ca_certs=/s3cret/none.pem", "'ssl_ca_certs' is of no use"),
        ("rediss://127.0.0.1:1?ssl_ciphers=s3cret", "'ssl_ciphers' is of no use"),
        ("redis://127.0.0.1:1?ssl_cert_reqs=none", "needs a URL that begins with rediss"),
        ("redis://127.0.0.1:1?client_name=a&pasword=s3cret", "'pasword' is of no use"),
        ("redis://127.0.0.1:1?socket_timeout=soon", "'socket_timeout' is of no use"),
        ("redis://127.0.0.1:1?encoding=s3cret", "'encoding' is of no use"),
        ("redis://127.0.0.1:1?decode_responses=true", "replies are not text"),
        ("redis://127.0.0.1:1?credential_provider=s3cret", "'credential_provider' is of no use"),
        ("redis://127.0.0.1:1?socket_read_size=0", "'socket_read_size' is of no use"),
        ("redis://127.0.0.1:1?client_name=s3cret%20b", "'client_name' is of no use"),
        ("redis+cluster://127.0.0.1:1?sentinel_password=s3cret", "'sentinel_password' is of no use"),
    ],
)
async def test_a_bad_option_of_the_redis_url_stops_the_start_and_shows_no_value(fleet, url, complaint):
    with pytest.raises(SettingsError, match=f"^SIDECAR_REDIS_URL: .*{complaint}") as refusal:
        await fleet.start(redis_url=url)
    assert "s3cret" not in str(refusal.value)


async def test_good_options_of_the_redis_url_are_taken(fleet):
    await assert_hands_off(await fleet.start(redis_url=f"{fleet.redis.url}?client_name=mine&socket_connect_timeout=3"))
    for url in ("rediss://127.0.0.1:1?ssl_cert_reqs=NONE", "redis+sentinel://127.0.0.1:1/m?sentinel_password=a"):
        await (await fleet.start(ready=False, redis_url=url)).until_closed("Redis cannot be reached")
