"""Find a NATS and a Redis server program that are new enough."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.cli.local import debian
from sidecar.cli.local.errors import LocalServerError

__all__ = ["Binaries", "LocalServerError", "find_binaries", "say_on_stderr"]

# Debian installs nats-server here, and leaves it off an ordinary user's PATH.
EXTRA_DIRECTORIES = ("/usr/sbin",)


@dataclass(frozen=True)
class Binaries:
    nats: Path
    redis: Path
    env: dict[str, str] = field(default_factory=dict)  # to add to the servers' environment


@dataclass(frozen=True)
class _Program:
    names: tuple[str, ...]
    oldest: tuple[int, int]
    package: debian.Package

    @property
    def wanted(self) -> str:
        return f"{self.names[0]} {self.oldest[0]}.{self.oldest[1]} or later"


_NATS = _Program(("nats-server",), (2, 9), debian.Package("nats-server", "nats-server", "nats-server"))
# Debian's redis-server package holds only a link to this file, which acts on the name it is called by.
_REDIS = _Program(
    ("redis-server", "valkey-server"), (7, 0), debian.Package("redis-tools", "redis-check-rdb", "redis-server")
)


def say_on_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def find_binaries(say: Callable[[str], None] = say_on_stderr) -> Binaries:
    """Prefer installed servers. On Debian and Ubuntu, unpack the missing ones into the user's cache."""
    found = {program: path for program in (_NATS, _REDIS) if (path := _installed(program, say))}
    missing = [program for program in (_NATS, _REDIS) if program not in found]
    if missing and not debian.is_supported():
        wanted = " and ".join(program.wanted for program in missing)
        raise LocalServerError(f"Could not find {wanted} on PATH. Run: brew install nats-server redis")

    libraries: list[Path] = []
    for program in missing:
        unpacked = debian.unpack(program.package, say)
        libraries += unpacked.libraries
        if fault := _fault(program, unpacked.program, _library_env(libraries)):
            raise LocalServerError(
                f"This system's {program.package.name} package will not do: it {fault}. "
                f"Put {program.wanted} on PATH, or delete {unpacked.root} to download the package again."
            )
        found[program] = unpacked.program
    return Binaries(found[_NATS], found[_REDIS], _library_env(libraries))


def _installed(program: _Program, say: Callable[[str], None]) -> Path | None:
    directories = [*os.get_exec_path(), *EXTRA_DIRECTORIES]
    hits = (shutil.which(name, path=directory) for name in program.names for directory in directories)
    # Links stay unresolved, because Redis goes by the name it is called by.
    for path in dict.fromkeys(Path(hit).absolute() for hit in hits if hit):
        fault = _fault(program, path, {})
        if fault is None:
            return path
        say(f"Passing over {path}: it {fault}, and {program.wanted} is needed.")
    return None


def _fault(program: _Program, path: Path, env: dict[str, str]) -> str | None:
    """Why the file at `path` cannot be used, or None if it can."""
    try:
        result = subprocess.run(
            [path, "--version"],
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=20,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"does not run ({error})"
    version = re.search(r"\bv(?:=|ersion )?(\d+)\.(\d+)", result.stdout)
    if version is None:
        return f"reports no version ({(result.stderr or result.stdout).strip()[:200] or 'no output'})"
    if (int(version[1]), int(version[2])) < program.oldest:
        return f"is version {version[1]}.{version[2]}"
    return None


def _library_env(libraries: list[Path]) -> dict[str, str]:
    if not libraries:
        return {}
    directories = [*map(str, libraries), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, directories))}
