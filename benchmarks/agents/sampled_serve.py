"""`sidecar serve`, which answers each order with how often its CPU time has found it in each function."""

import json
import signal
import sys
import threading
from collections import Counter
from types import FrameType

from sidecar.cli import main

_SAMPLE_SECONDS = 0.004
_samples: Counter[str] = Counter()


def _sample(_: int, frame: FrameType | None) -> None:
    if frame:
        _samples[f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"] += 1


def _answer() -> None:
    for _ in sys.stdin:
        print(json.dumps(dict(_samples)), flush=True)


if __name__ == "__main__":
    threading.Thread(target=_answer, daemon=True).start()
    signal.signal(signal.SIGPROF, _sample)
    signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    main(["serve"])
