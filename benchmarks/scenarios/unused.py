"""What output, the public listener, MCP and A2A add to the memory of a sidecar that uses none of them.

Idle RSS after one handoff, of the `HEAD` commit beside the last one without output, the public listener, MCP and A2A,
with new processes in each round. Whatever else has been added since counts against them.
"""

import subprocess
import time

from benchmarks.contenders.sidecar import Sidecar
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import rss_mib
from benchmarks.results import Figure, Result
from benchmarks.scenarios.memory import QUIET_SECONDS
from benchmarks.workload import Load
from tests.release.releases import ROOT, Release

_PATHS = ("sidecar/api/http/public.py", "sidecar/work/output", "sidecar/work/mcp")


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    first = _git("log", "--reverse", "--format=%H", "--", *_PATHS).partition("\n")[0]
    # Both are unpacked and compiled alike, since a process that compiles its modules keeps more memory.
    commits = {"with them": "HEAD", "before them": f"{first}^"}
    trees = {name: Release(name, _git("rev-parse", "--verify", it)).tree for name, it in commits.items()}
    sizes: dict[str, list[float]] = {name: [] for name in trees}
    for number in range(options.rounds):
        for side, (name, tree) in enumerate(trees.items()):
            contender, others = Sidecar(tree=tree, durability=lab.durability), len(lab.children)
            contender.name = f"unused-{number}-{side}"  # its namespace
            contender.start(lab, Load(options.callers)).wait_until_open()
            time.sleep(QUIET_SECONDS)
            sizes[name].append(max(rss_mib(daemon.child.pid) for daemon in contender.daemons))
            for child in reversed(lab.children[others:]):
                lab.end(child)
    added = [ours - theirs for ours, theirs in zip(*sizes.values(), strict=True)]
    figures = [Figure("idle, MiB", name, values) for name, values in (sizes | {"what they add": added}).items()]
    return Result("Unused output, MCP and A2A", figures)


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"This scenario needs a clone with its history. Git said: {done.stderr.strip()}")
    return done.stdout.strip()
