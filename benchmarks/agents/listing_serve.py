"""`sidecar serve`, which answers each order with the third-party modules that it has loaded."""

import json
import sys
import threading

from sidecar.cli import main

_OURS = {"sidecar", "benchmarks", "__main__"}


def _answer() -> None:
    for _ in sys.stdin:
        names = [
            name
            for name, module in list(sys.modules.items())
            if "-packages" in (getattr(module, "__file__", None) or "") and name.partition(".")[0] not in _OURS
        ]
        print(json.dumps(names), flush=True)


if __name__ == "__main__":
    threading.Thread(target=_answer, daemon=True).start()
    main(["serve"])
