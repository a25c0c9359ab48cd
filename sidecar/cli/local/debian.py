"""Unpack a Debian or Ubuntu package into the user's cache, without root. apt checks the archive's signatures."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from sidecar.cli.local.errors import LocalServerError
from sidecar.cli.local.locks import open_lock, try_lock

COMMAND_TIMEOUT_SECONDS = 600

# The system's update hooks look after the system's own caches, and expect root.
_NO_HOOKS = "".join(f"#clear APT::Update::{hook};\n" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"))


@dataclass(frozen=True)
class Package:
    name: str
    file: str  # the program, as the package names it
    run_as: str  # the name to call it by


@dataclass(frozen=True)
class Unpacked:
    root: Path
    program: Path
    libraries: list[Path]  # directories for the dynamic linker


def is_supported() -> bool:
    release = _release()
    family = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    return bool({"debian", "ubuntu"} & set(family) and shutil.which("apt-get") and shutil.which("dpkg"))


def unpack(package: Package, say: Callable[[str], None]) -> Unpacked:
    """Return the cached copy of `package`, fetching it first if there is none."""
    root = _cache() / package.name
    if not root.exists():
        try:
            _fill(root, package, say)
        except (OSError, LocalServerError) as error:
            raise LocalServerError(
                f"Could not unpack {package.name} into {root.parent}. Check the network and that folder, "
                f"or run: sudo apt-get install {package.run_as}\n{error}"
            ) from error
    libraries = {file.parent for pattern in ("lib/*/*.so*", "lib/*.so*") for file in root.glob(f"**/{pattern}")}
    return Unpacked(root, root / package.run_as, sorted(libraries))


def _release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _cache() -> Path:
    # A home folder can outlive a release, or be mounted on several kinds of machine.
    release = _release()
    system = f"{release.get('ID')}-{release.get('VERSION_ID', 'rolling')}-{platform.machine()}"
    return platformdirs.user_cache_path("agent-sidecar").absolute() / "servers" / system


def _fill(root: Path, package: Package, say: Callable[[str], None]) -> None:
    """Build the tree aside and rename it, so that `root` is either whole or absent."""
    cache = root.parent
    cache.mkdir(parents=True, exist_ok=True)
    with open_lock(cache / "unpack.lock") as lock:
        if not try_lock(lock):
            say("Waiting for another process to unpack the servers.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if root.exists():
            return
        for interrupted in cache.glob("partial-*"):
            shutil.rmtree(interrupted, ignore_errors=True)

        say(f"No usable {package.run_as} is installed. Unpacking this system's {package.name} package into {root}")
        with tempfile.TemporaryDirectory(prefix="partial-", dir=cache) as name:
            work = Path(name)
            tree = work / "tree"
            for archive in _fetch(package, work, say):
                _run(["dpkg", "-x", str(archive), str(tree)], work)
            program = next(tree.glob(f"**/*bin/{package.file}"), None)
            if program is None:
                raise LocalServerError(f"The package holds no {package.file}.")
            (tree / package.run_as).symlink_to(program.relative_to(tree))
            tree.rename(root)


def _fetch(package: Package, work: Path, say: Callable[[str], None]) -> list[Path]:
    apt = ["apt-get", "-q", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
    try:
        return _download(apt, package, work / "first-try")
    except LocalServerError:
        say("The system's package lists are empty or out of date. Fetching a private copy.")

    (work / "lists" / "partial").mkdir(parents=True)
    (work / "apt.conf").write_text(_NO_HOOKS)
    apt += ["-c", str(work / "apt.conf"), "-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}"]
    try:
        # One broken third-party source fails the update, yet leaves the lists that matter.
        complaint = _run([*apt, "update"], work).stderr.strip()
    except LocalServerError as error:
        complaint = str(error)
    try:
        return _download(apt, package, work / "second-try")
    except LocalServerError as error:
        raise LocalServerError(f"{complaint}\n{error}".strip()) from error


def _download(apt: Sequence[str], package: Package, directory: Path) -> list[Path]:
    directory.mkdir()
    plan = _run([*apt, "--simulate", "--no-install-recommends", "install", package.name], directory).stdout
    _run([*apt, "download", package.name, *missing_libraries(plan)], directory)
    return sorted(directory.glob("*.deb"))


def missing_libraries(plan: str) -> list[str]:
    """The libraries in a simulated install, which are those this system lacks or has too old."""
    names = re.findall(r"^Inst (lib\S+)", plan, re.MULTILINE)
    # The C library only works with the loader it was built with.
    return [name for name in names if not re.match(r"libc6|libc-", name)]


def _run(command: Sequence[str], directory: Path) -> subprocess.CompletedProcess[str]:
    try:
        result = subprocess.run(
            command,
            cwd=directory,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise LocalServerError(f"{command[0]} did not finish in {COMMAND_TIMEOUT_SECONDS} s.") from error
    if result.returncode != 0:
        raise LocalServerError(f"{command[0]} failed: {result.stderr.strip()[-1000:]}")
    return result
