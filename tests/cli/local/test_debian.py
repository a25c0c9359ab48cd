"""The real apt and dpkg, pointed at a small archive on disk."""

import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.cli.local import debian
from sidecar.cli.local.binaries import LocalServerError

PACKAGE = debian.Package("tool", "tool-check", "tool-server")


def publish(archive, version):
    """Replace the archive's contents with `tool` and what it depends on."""
    archive.mkdir(exist_ok=True)
    for old in archive.glob("*.deb"):
        old.unlink()
    index = []
    for name, depends, file in [
        ("tool", "libdirect1, helper", "usr/bin/tool-check"),
        ("libdirect1", "libindirect2", "usr/lib/some-arch/libdirect.so.1"),
        ("libindirect2", "helper", "usr/lib/some-arch/libindirect.so.2"),
        ("helper", "", "usr/bin/helper"),
    ]:
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nDepends: {depends}\nDescription: test\n"
        tree = archive / name
        for path, text in [(tree / "DEBIAN/control", control), (tree / file, version)]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        deb = archive / f"{name}_{version}.deb"
        subprocess.run(["dpkg-deb", "--nocheck", "-Znone", "-b", tree, deb], check=True, capture_output=True)
        digest = hashlib.sha256(deb.read_bytes()).hexdigest()
        index.append(f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n")
    (archive / "Packages").write_text("\n".join(index))


@pytest.fixture(autouse=True)
def system(tmp_path, monkeypatch):
    """An apt with empty lists and nothing installed, and an empty user cache."""
    for directory in ("etc/apt.conf.d", "etc/preferences.d", "state/lists/partial", "cache"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "status").touch()
    (tmp_path / "etc/sources.list").write_text(f"deb [trusted=yes] copy:{tmp_path}/archive ./\n")
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc "{tmp_path}/etc"; Dir::State "{tmp_path}/state"; Dir::Cache "{tmp_path}/cache";\n'
        f'Dir::State::status "{tmp_path}/status"; APT::Update::Post-Invoke {{ "touch {tmp_path}/hook-ran"; }};\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user's cache"))
    publish(tmp_path / "archive", "1")


def test_with_empty_lists_a_package_is_unpacked_with_its_missing_libraries_and_nothing_else(tmp_path):
    unpacked = debian.unpack(PACKAGE, print)

    assert (unpacked.program.name, unpacked.program.read_text()) == ("tool-server", "1")
    [libraries] = unpacked.libraries
    assert {file.name for file in libraries.iterdir()} == {"libdirect.so.1", "libindirect.so.2"}
    assert not (unpacked.root / "usr/bin/helper").exists()
    assert not list(tmp_path.glob("state/lists/*Packages*"))
    assert not (tmp_path / "hook-ran").exists()


@pytest.mark.parametrize(("version", "stale"), [("1", False), ("2", True)])
def test_the_systems_lists_are_used_unless_they_are_stale(tmp_path, version, stale):
    subprocess.run(["apt-get", "update"], check=True, capture_output=True)
    if stale:
        publish(tmp_path / "archive", version)
    said = []

    assert debian.unpack(PACKAGE, said.append).program.read_text() == version
    assert any("private copy" in line for line in said) == stale


def test_simultaneous_callers_unpack_once():
    said = []
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: debian.unpack(PACKAGE, said.append), range(3)))

    assert results == [results[0]] * 3
    assert sum("Unpacking" in line for line in said) == 1


def test_a_failed_or_interrupted_attempt_does_not_spoil_the_next(tmp_path):
    (tmp_path / "archive/Packages").unlink()
    with pytest.raises(LocalServerError, match="sudo apt-get install tool-server"):
        debian.unpack(PACKAGE, print)
    [cache] = tmp_path.glob("user's cache/*/servers/*")
    (cache / "partial-interrupted/tree").mkdir(parents=True)
    publish(tmp_path / "archive", "1")

    assert debian.unpack(PACKAGE, print).program.exists()
    assert not list(cache.glob("partial-*"))


def test_the_c_library_is_never_replaced():
    plan = "Inst libc6 [2.36-8] (2.36-9 Debian)\nInst libc-bin [2.36-8] (2.36-9)\nInst libcap2 (1:2.66)\n"

    assert debian.missing_libraries(plan) == ["libcap2"]
