import pytest

from sidecar.cli.local import debian
from sidecar.cli.local.binaries import Binaries, LocalServerError, find_binaries


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a program that prints a version on the PATH of a system that has no servers and no apt."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'first'}:{tmp_path / 'second'}")
    monkeypatch.setattr("sidecar.cli.local.binaries.EXTRA_DIRECTORIES", (str(tmp_path / "sbin"),))
    assert not debian.is_supported()

    def install(name, version):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\necho '{version}'\n")
        path.chmod(0o755)
        return path

    return install


def test_installed_servers_are_used_without_a_word(install):
    nats = install("sbin/nats-server", "nats-server: v2.10.7")
    redis = install("first/redis-server", "Redis server v=7.0.15 sha=00000000:0")

    assert find_binaries(pytest.fail) == Binaries(nats, redis, {})


def test_old_and_broken_servers_are_passed_over_with_a_word(install):
    install("first/nats-server", "nats-server: v2.8.4")
    install("first/redis-server", "Redis server v=6.2.14")
    install("second/redis-server", "nonsense")
    nats = install("second/nats-server", "nats-server: v2.9.0")
    valkey = install("second/valkey-server", "Server v=7.2.5")
    said = []

    assert find_binaries(said.append) == Binaries(nats, valkey, {})
    assert all(why in line for why, line in zip(["version 2.8", "version 6.2", "no version"], said, strict=True))


def test_without_apt_the_error_names_the_command_to_run(install):
    with pytest.raises(LocalServerError, match="brew install nats-server redis"):
        find_binaries()
