"""One agent: take a delivery, do its role's work, ack it with the result.

It tells the director what it does, one JSON object a line.
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any

from sidecar.cli.demo.api import CONNECTION_ERRORS, call, deliveries
from sidecar.cli.demo.roles import ROLES, Role

# Stands in for a model call, and gives the viewer time to read.
_THINKING_SECONDS = 0.3
_PAUSE_SECONDS = 0.1


def handle(role: Role, port: int, delivery: Any, dwell_on: str) -> None:
    task, attempt = delivery["event"]["task"], delivery["attempt"]

    def report(what: str, **fields: object) -> None:
        print(json.dumps({"what": what, "task": task, "attempt": attempt, **fields}), flush=True)

    time.sleep(_THINKING_SECONDS)
    work = role.work(delivery)
    if task == dwell_on and attempt == 1:
        # Waits for the director, so that the kill is sure to come while the work is held.
        report("holding", delivery=delivery["id"])
        sys.stdin.readline()

    status, reply = _ack(port, delivery["id"], work.ack)
    if status == 200:
        report("finished", summary=work.summary)
    else:
        report("refused", status=status, code=reply["code"])


def _ack(port: int, delivery_id: str, body: object) -> tuple[int, Any]:
    """An ack is safe to repeat, so it is repeated until there is an answer."""
    while True:
        with suppress(*CONNECTION_ERRORS):
            status, reply = call(port, "POST", f"/v1/deliveries/{delivery_id}/ack", body)
            if status != 503:
                return status, reply
        time.sleep(_PAUSE_SECONDS)


def main() -> None:
    role, port, dwell_on = sys.argv[1:]
    while True:
        with suppress(*CONNECTION_ERRORS):
            for delivery in deliveries(int(port), role):
                handle(ROLES[role], int(port), delivery, dwell_on)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main()
