"""python -m fuzz [--seconds N] [TARGET...]"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sidecar", "fuzz"]):
    from fuzz.targets import TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz the parsers. An input that fails is written to crash-<hash>.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--corpus", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    if options.corpus:
        flags = [f"-max_total_time={options.seconds}", "-max_len=512", "-timeout=5", "-seed=1", "-verbosity=0"]
        atheris.Setup([sys.argv[0], options.corpus, *flags, "-print_final_stats=1"], TARGETS[options.targets[0]].check)
        atheris.Fuzz()
    failures = sum(_fails(name, options.seconds) for name in options.targets or TARGETS)
    sys.exit(1 if failures else 0)


def _fails(name: str, seconds: int) -> bool:
    """In a process of its own, which libFuzzer ends."""
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(TARGETS[name].seeds):
            Path(corpus, str(number)).write_bytes(seed)
        command = [sys.executable, "-m", "fuzz", name, f"--seconds={seconds}", f"--corpus={corpus}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False)
    lines = [line for line in done.stdout.splitlines() if "Instrumenting" not in line]
    tried = next((line.split()[-1] for line in lines if "number_of_executed_units" in line), "?")
    print(
        f"{name}: {'FAILED' if done.returncode else 'passed'}, after {tried} inputs",
        *lines * bool(done.returncode),
        sep="\n",
    )
    return done.returncode != 0


if __name__ == "__main__":
    main()
