import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sidecar.cli.local.binaries import LocalServerError
from sidecar.cli.local.locks import is_free, open_lock
from sidecar.cli.local.shared import shared_servers
from tests.cli.local.probes import ask_redis, has_ended, listens, wait_until

pytestmark = pytest.mark.usefixtures("binaries")

USER = """
import pathlib, signal, sys
from sidecar.cli.local.shared import shared_servers
signal.signal(signal.SIGINT, signal.default_int_handler)
with shared_servers(pathlib.Path(sys.argv[1])) as servers:
    print(servers.nats_url, servers.redis_url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def data(tmp_path):
    return tmp_path / "the user's data"


@pytest.fixture
def start_user(data):
    """Start a process, in a group of its own, that uses the servers until its input closes."""
    command = [sys.executable, "-c", USER, data]
    with ExitStack() as stack:
        yield lambda: stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
        )


def urls_of(user):
    nats_url, redis_url = user.stdout.readline().split()
    return nats_url, redis_url


def server_pids(data):
    return [int((data / name / "server.lock").read_text()) for name in ("nats", "redis")]


def keeper_pid(data):
    return int((data / "keeper.lock").read_text())


def test_the_servers_have_ended_when_the_last_user_returns_and_their_data_stays(data):
    with shared_servers(data) as servers:
        ask_redis(servers.redis_url, "SET", "key", "kept")
        pids = server_pids(data)
    assert all(map(has_ended, pids))

    with shared_servers(data) as servers:
        assert ask_redis(servers.redis_url, "GET", "key") == "kept"


def test_users_that_come_and_go_at_the_same_instant_share_one_pair(data, start_user):
    users = [start_user() for _ in range(4)]
    assert len({urls_of(user) for user in users}) == 1
    pids = server_pids(data)

    for user in users:
        user.stdin.close()

    assert [user.wait() for user in users] == [0] * 4
    assert all(map(has_ended, pids))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_the_servers_outlive_the_first_user(data, start_user, ending):
    first = start_user()
    urls = urls_of(first)
    pids = server_pids(data)

    with shared_servers(data) as servers:
        os.killpg(first.pid, ending)
        first.wait()
        assert (servers.nats_url, servers.redis_url) == urls
        assert all(map(listens, urls))
        assert not any(map(has_ended, pids))


def test_everything_ends_after_the_last_user_is_killed(data, start_user):
    user = start_user()
    urls_of(user)
    pids = [*server_pids(data), keeper_pid(data)]

    user.kill()

    wait_until(lambda: all(map(has_ended, pids)))


def test_a_user_who_arrives_during_shutdown_gets_fresh_servers(data, start_user):
    user = start_user()
    _, redis_url = urls_of(user)
    old = server_pids(data)
    # Redis slows to one look at its shutdown flag a second, which holds the shutdown open.
    ask_redis(redis_url, "CONFIG", "SET", "hz", "1")
    user.kill()
    with open_lock(data / "users.lock") as lock:
        wait_until(lambda: not is_free(lock, shared=True) or all(map(has_ended, old)))

    with shared_servers(data) as servers:
        assert all(map(has_ended, old))
        assert listens(servers.nats_url) and listens(servers.redis_url)


def test_servers_that_die_come_back_on_the_same_ports(data):
    with shared_servers(data) as servers:
        old = server_pids(data)
        for pid in old:
            os.kill(pid, signal.SIGKILL)

        wait_until(lambda: all(map(has_ended, old)) and listens(servers.nats_url) and listens(servers.redis_url))


def test_the_next_user_replaces_a_killed_keeper_on_the_same_ports(data):
    with shared_servers(data) as first:
        old, keeper = server_pids(data), keeper_pid(data)
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: has_ended(keeper))

        with shared_servers(data) as second:
            assert second == first
            wait_until(lambda: all(map(has_ended, old)))


def test_the_last_user_ends_the_servers_of_a_killed_keeper(data):
    with shared_servers(data):
        pids = server_pids(data)
        os.kill(keeper_pid(data), signal.SIGKILL)

    wait_until(lambda: all(map(has_ended, pids)))


def test_the_servers_end_even_if_the_folder_was_deleted(data):
    with shared_servers(data):
        pids = server_pids(data)
        shutil.rmtree(data)

    assert all(map(has_ended, pids))


def test_a_server_that_cannot_start_is_reported_and_the_other_is_ended(data):
    (data / "redis/appendonlydir").mkdir(parents=True)
    (data / "redis/appendonlydir/appendonly.aof.manifest").write_text("nonsense\n")

    with pytest.raises(LocalServerError, match="manifest"), shared_servers(data):
        pass

    assert all(map(has_ended, server_pids(data)))


def test_an_unusable_folder_is_reported(data):
    data.touch()

    with pytest.raises(LocalServerError, match="Choose another folder"), shared_servers(data):
        pass
