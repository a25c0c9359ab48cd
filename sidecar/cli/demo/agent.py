"""One agent: take a delivery, do its role's work, ack it with the result.

It tells the director what it does, one JSON object a line.
"""

import json
import sys
import time
from contextlib import suppress
from typing import Any

from sidecar.cli.demo.api import CONNECTION_ERRORS, Reply, deliveries, exchange
from sidecar.cli.demo.roles import ROLES, Role

_PAUSE_SECONDS = 0.1


class _Refused(Exception):
    """Its argument is the problem that the sidecar answered with."""


class _Attempt:
    def __init__(self, port: int, delivery: Any) -> None:
        self._port = port
        self._delivery = delivery
        self._task = delivery["event"]["task"]
        self._calls = 0

    def work(self, role: Role) -> None:
        try:
            work = role.work(self._delivery, self._ask)
            self._post("ack", work.ack)
        except _Refused as refusal:
            (problem,) = refusal.args
            self._report("refused", code=problem["code"])
            with suppress(_Refused):
                self._post("nack", {"error": problem["detail"]})
        else:
            self._report("finished", summary=work.summary)

    def _ask(self, prompt: str, max_tokens: int = 50, is_live: bool = False) -> str:
        messages = [{"role": "user", "content": prompt}]
        request = {"model": "stand-in", "messages": messages, "max_tokens": max_tokens, "stream": True}
        reply = self._post(f"{'output/' if is_live else ''}proxy/openai/v1/chat/completions", request)
        self._calls += 1
        was_replayed = "Sidecar-Replayed" in reply.headers
        self._report("called", number=self._calls, was_replayed=was_replayed)
        if not was_replayed and self._delivery["input"].get("hold_after", {}).get(self._task) == self._calls:
            # Waits for the director, so that its fault is sure to come between two calls of the loop.
            self._report("holding", number=self._calls, delivery=self._delivery["id"])
            sys.stdin.readline()
        chunks = [json.loads(line[5:]) for line in reply.body.splitlines() if line.startswith(b"data: {")]
        return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])

    def _post(self, path: str, body: object) -> Reply:
        """Repeated until the sidecar and its backends are there to answer."""
        while True:
            with suppress(*CONNECTION_ERRORS):
                reply = exchange(self._port, "POST", f"/v1/deliveries/{self._delivery['id']}/{path}", body)
                if reply.status < 300:
                    return reply
                if reply.status != 503:
                    raise _Refused(json.loads(reply.body))
            time.sleep(_PAUSE_SECONDS)

    def _report(self, what: str, **fields: object) -> None:
        print(json.dumps({"what": what, "task": self._task, **fields}), flush=True)


def main() -> None:
    role, port = sys.argv[1], int(sys.argv[2])
    while True:
        with suppress(*CONNECTION_ERRORS):
            for delivery in deliveries(port, role):
                _Attempt(port, delivery).work(ROLES[role])
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main()
