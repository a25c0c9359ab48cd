"""The released commits, unpacked from git history. `fleet.spawn(tree=FORMAT_1.tree)` runs one."""

import compileall
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.harness.fleet import clean_environment, running_from

ROOT = next(folder for folder in Path(__file__).parents if (folder / "pyproject.toml").exists())
SCRIPTS = Path(__file__).parent / "scripts"

_CACHE = ROOT / ".pytest_cache" / "releases"
_PATHS = ("sidecar", "docs", "helm", "config", "tests/__init__.py", "tests/harness", "pyproject.toml")


def python(tree, *arguments, input=None):
    """What Python prints when it imports from `tree`."""
    environment = clean_environment(**running_from(tree))
    done = subprocess.run(
        [sys.executable, *arguments], input=input, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_script(tree, name, given=None):
    return json.loads(python(tree, SCRIPTS / name, input=json.dumps(given)))


@dataclass(frozen=True)
class Release:
    name: str
    commit: str

    @cached_property
    def tree(self):
        tree = _CACHE / self.commit
        if not tree.exists():
            self._unpack(tree)
        imported = python(tree, "-c", "import sidecar; print(sidecar.__file__)").strip()
        assert Path(imported).is_relative_to(tree), f"Python runs {imported} in place of the release in {tree}"
        return tree

    def _unpack(self, tree):
        archive = subprocess.run(["git", "archive", self.commit, *_PATHS], cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, (
            f"The release {self.name} is not in this clone. Fetch it with `git fetch origin {self.commit}`, "
            f"or all history with `git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}"
        )
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            unpacked = Path(scratch, "tree")
            unpacked.mkdir()
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=unpacked, check=True)
            # Here, since a process that may not write bytecode would compile it all at each start.
            compileall.compile_dir(unpacked / "sidecar", ddir=tree / "sidecar", quiet=1)
            # One rename, so that no other worker sees half a tree. If another was first, its tree stands.
            try:
                unpacked.rename(tree)
            except OSError:
                if not tree.exists():
                    raise


FORMAT_1 = Release("format-1", "12b287cd60444a7dff161d7b1f3680b8d60553e6")
# Every test in this folder runs once for each of these.
RELEASES = [FORMAT_1]
