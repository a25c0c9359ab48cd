"""The process that runs the demo, and whose process group holds all the others."""

import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from sidecar.cli.demo.cast import DemoError, start_cast
from sidecar.cli.demo.encore import SETTINGS
from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.regions.story import WorldStory
from sidecar.cli.demo.regions.world import CUT_OFF, NEAR, REGIONS, World, start_world
from sidecar.cli.demo.script import RULES
from sidecar.cli.demo.story import Story
from sidecar.cli.local.binaries import LocalServerError, find_binaries
from sidecar.cli.stand_in import serving_stand_in


def direct(folder: Path, with_dashboard: bool, with_regions: bool) -> bool:
    """True if the outcome is right. With the dashboard, a right outcome goes on until it is interrupted."""
    binaries = find_binaries()
    narrator = Narrator()
    backends = f"NATS and Redis in each of {', '.join(REGIONS)}" if with_regions else "NATS, Redis"
    narrator.heading(f"Starting {backends}, a stand-in for the model, and five agents with a sidecar each")
    with ExitStack() as stack:
        model = stack.enter_context(serving_stand_in(RULES))
        start = start_world if with_regions else start_cast
        cast = start(binaries, folder, stack, model, SETTINGS if with_dashboard else {})
        address = f"http://127.0.0.1:{cast.members[0].port}/ui"
        story = WorldStory(cast, narrator) if isinstance(cast, World) else Story(cast, narrator)
        story.set_up()
        if with_dashboard:
            narrator.heading(f"Watch it at {address}")
        narrator.result(story.play())
        is_right = narrator.verdict(story.judge(), story.further)
        if is_right and with_dashboard:
            encore = story.encore()
            encore.set_stage()
            narrator.heading(f"The dashboard is at {address}")
            if isinstance(cast, World):
                for region in (NEAR, CUT_OFF):
                    narrator.aside(f"That of {region} is at http://127.0.0.1:{cast.carriers[region].port}/ui")
                narrator.aside(f"Every so often, {CUT_OFF} is cut off again.")
            narrator.aside("The agents keep working, and an approval and a dead letter wait for you. Ctrl-C ends it.")
            encore.play()
    return is_right


def _interrupt_when_abandoned() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            threading.Thread(target=_interrupt_when_abandoned, daemon=True).start()
            sys.exit(0 if direct(folder, "--ui" in sys.argv[2:], "--regions" in sys.argv[2:]) else 1)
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
