import os
import shutil
import signal
import subprocess
import sys

import nats
import psutil
import pytest

from sidecar.cli.local.binaries import Binaries, LocalServerError
from sidecar.cli.local.servers import NatsServer, RedisServer, free_port
from tests.cli.local.probes import ask_redis, has_ended, listens

both = pytest.mark.parametrize("kind", [NatsServer, RedisServer])


def test_free_ports_are_below_the_ephemeral_range_and_withheld_from_other_processes():
    port = free_port()
    other = f"from sidecar.cli.local.ports import reserve; print(reserve({port}))"

    assert 1024 < port < 32768
    assert subprocess.check_output([sys.executable, "-c", other], text=True) == "False\n"


@both
def test_a_server_listens_on_loopback_only_from_a_directory_with_any_name(kind, binaries, tmp_path):
    with kind(binaries, tmp_path / 'it\'s a "folder" $HOME #1') as server:
        pid = server.pid
        listening = {tuple(c.laddr) for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"}
        assert listening == {("127.0.0.1", server.port)}
    assert has_ended(pid)
    server.stop()


@both
def test_a_suspended_server_still_stops_gracefully(kind, binaries, tmp_path):
    with kind(binaries, tmp_path) as server:
        os.kill(server.pid, signal.SIGSTOP)

    assert "exit" in server.log_file.read_text().lower()


@both
def test_a_server_starts_again_after_its_directory_was_deleted(kind, binaries, tmp_path):
    with kind(binaries, tmp_path / "data") as server:
        server.kill()
        shutil.rmtree(server.directory)
        server.start()
        assert listens(server.url)


@both
def test_another_server_on_the_port_is_not_mistaken_for_this_one(kind, binaries, tmp_path):
    with kind(binaries, tmp_path / "a") as first, pytest.raises(LocalServerError, match="ddress already in use"):
        kind(binaries, tmp_path / "b", first.port).start()


@both
def test_a_bad_option_is_reported_from_the_log(kind, binaries, tmp_path):
    with pytest.raises(LocalServerError, match="no_such_option"):
        kind(binaries, tmp_path, options=["no_such_option 1"]).start()


def test_a_missing_program_is_reported(tmp_path):
    with pytest.raises(LocalServerError, match="absent"):
        NatsServer(Binaries(tmp_path / "absent", tmp_path / "absent"), tmp_path).start()


def test_redis_has_loaded_its_data_when_it_is_back_from_a_kill(binaries, tmp_path):
    slow_loading = ["key-load-delay 100", "appendfsync always"]
    with RedisServer(binaries, tmp_path, options=slow_loading) as server:
        ask_redis(server.url, "EVAL", "for i = 1, 2000 do redis.call('SET', i, i) end", "0")
        server.kill()
        server.start()
        assert ask_redis(server.url, "INFO")["loading"] == 0
        assert ask_redis(server.url, "DBSIZE") == 2000


def test_options_override_the_redis_defaults(binaries, tmp_path):
    with RedisServer(binaries, tmp_path, options=["maxmemory-policy allkeys-lru", "requirepass word"]) as server:
        info = ask_redis(server.url.replace("//", "//:word@"), "INFO")

    assert (info["maxmemory_policy"], info["aof_enabled"]) == ("allkeys-lru", 1)


async def test_streams_may_reserve_more_than_the_disk_holds_and_survive_a_restart(binaries, tmp_path):
    with NatsServer(binaries, tmp_path) as server:
        async with await nats.connect(server.url, connect_timeout=30) as client:
            await client.jetstream().add_stream(name="big", max_bytes=2 * shutil.disk_usage(tmp_path).total)
            await client.jetstream().publish("big", b"kept")
        server.stop()
        server.start()
        async with await nats.connect(server.url, connect_timeout=30) as client:
            assert (await client.jetstream().get_msg("big", 1)).data == b"kept"


async def test_options_override_the_nats_defaults_without_moving_the_data(binaries, tmp_path):
    with NatsServer(binaries, tmp_path, options=["jetstream { max_file_store: 1MB }"]) as server:
        async with await nats.connect(server.url, connect_timeout=30) as client:
            with pytest.raises(nats.js.errors.APIError, match="insufficient"):
                await client.jetstream().add_stream(name="big", max_bytes=2**30)

    assert (tmp_path / "jetstream").is_dir()
