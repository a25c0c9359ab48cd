"""The process that runs the demo, and whose process group holds all the others."""

import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from sidecar.demo.cast import DemoError, start_cast
from sidecar.demo.narration import Narrator
from sidecar.demo.story import Story
from sidecar.demo.verdict import judge
from sidecar.local.binaries import LocalServerError, find_binaries


def direct(folder: Path) -> bool:
    """True if the outcome is right."""
    binaries = find_binaries()
    narrator = Narrator()
    narrator.heading("Starting NATS, Redis, and eight agents that each have their own sidecar")
    with ExitStack() as stack:
        evidence = Story(start_cast(binaries, folder, stack), narrator).play()
    narrator.result(evidence)
    return narrator.verdict(judge(evidence))


def _interrupt_when_abandoned() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            threading.Thread(target=_interrupt_when_abandoned, daemon=True).start()
            sys.exit(0 if direct(folder) else 1)
        except (DemoError, LocalServerError) as error:
            sys.exit(f"Error: {error}")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            shutil.rmtree(folder, ignore_errors=True)
    except KeyboardInterrupt:
        # The interruption may have come between a child's start and its being noted.
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
