"""Run the pipeline from start to end, on servers and a data folder that last only as long as it does."""

import argparse
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIDECAR = [sys.executable, "-m", "sidecar"]
AGENTS = {
    "python": [sys.executable, HERE / "pipeline/sentences.py"],
    "javascript": ["node", HERE / "pipeline/keywords.mjs"],
    "go": ["go", "run", HERE / "pipeline/lengths.go"],
    "shell": ["bash", HERE / "pipeline/report.sh"],
}
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Processes:
    """Each has its own process group, so that ending it also ends its children, such as curl."""

    def __init__(self, folder):
        self.folder = folder
        self.started = {}
        self.interrupted = None
        # The user's own settings could point at a real fleet.
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("SIDECAR_")}
        self.environment |= {"SIDECAR_API_TOKEN": secrets.token_hex(16), "TMPDIR": str(folder)}
        for ending in ENDINGS:  # only noted, so that no start and no clean-up is cut in half
            signal.signal(ending, lambda number, _: setattr(self, "interrupted", number))

    def start(self, name, command, **variables):
        with (self.folder / f"{name}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            environment = self.environment | variables
            self.started[name] = subprocess.Popen(command, env=environment, start_new_session=True, **streams)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def until(self, condition, may_end=None):
        while not (found := condition()):
            if self.interrupted:
                sys.exit(128 + self.interrupted)
            for name, process in self.started.items():
                if name != may_end and process.poll() is not None:
                    sys.exit(f"The {name} stopped:\n{self.log(name)}")
            time.sleep(0.05)
        return found

    def url(self, name):
        """Servers take any free port, and say which."""
        return self.until(lambda: re.search(r"is at (http://\S+)\n", self.log(name)))[1]

    def ask(self, url, *arguments):
        """The output of a `sidecar` command."""
        self.start("command", [*SIDECAR, *arguments], SIDECAR_URL=url)
        self.until(lambda: self.started["command"].poll() is not None, may_end="command")
        del self.started["command"]
        return self.log("command")

    def end(self):
        for process in reversed(self.started.values()):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
        for process in self.started.values():
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def check_needs():
    if not find_spec("sidecar"):
        sys.exit("This Python lacks sidecar. See the first lines of examples/README.md.")
    programs = ["go", "node", "jq", "curl", "bash"]
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"Not on your PATH: {', '.join(missing)}. Install what is missing, and run this again.")


def work_run(run, processes):
    settings = {
        "SIDECAR_DATA_DIR": str(processes.folder / "data"),
        "SIDECAR_LISTEN": "127.0.0.1:0",
        "SIDECAR_DRAIN_TIMEOUT": "1s",
    }
    print(f"Starting a sidecar for each agent: {', '.join(AGENTS)}.\n", flush=True)
    for name in AGENTS:
        processes.start(f"{name} sidecar", [*SIDECAR, "dev"], SIDECAR_AGENT=name, **settings)
    for name, command in AGENTS.items():
        url = processes.url(f"{name} sidecar")
        processes.start(f"{name} agent", command, SIDECAR_URL=url)

    file = processes.folder / "run.json"
    file.write_text(json.dumps(run))
    processes.ask(url, "health", "--wait", "60")
    print(processes.ask(url, "run", "submit", file, "--id", "pipeline", "--wait"))
    try:
        run = json.loads(processes.ask(url, "run", "show", "pipeline", "--json"))
    except ValueError:  # the submission was refused, and has said why
        sys.exit(1)
    if run["state"] != "done":
        sys.exit(1)
    print(run["tasks"]["report"]["result"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a text of your own to work on")
    arguments = parser.parse_args()
    check_needs()
    run = json.loads((HERE / "pipeline/run.json").read_text())
    if arguments.file:
        try:
            run["input"]["text"] = arguments.file.read_text(encoding="utf-8")
        except (OSError, UnicodeError) as error:
            sys.exit(f"Cannot read {arguments.file}: {error}")
    with tempfile.TemporaryDirectory(prefix="sidecar-example-") as folder:
        processes = Processes(Path(folder))
        try:
            work_run(run, processes)
        finally:
            processes.end()


if __name__ == "__main__":
    main()
