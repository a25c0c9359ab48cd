"""The call that takes a step, and the exit statuses that its answers lead to."""

import os
import time

from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Refused, segment
from sidecar.cli.output import Failure, note
from sidecar.cli.waiting import PAUSE_SECONDS
from sidecar.core.formats.names import shown

FAILED = 3
SUSPENDED = 75
LOST = 76
TIMED_OUT = 124


class Ending(Failure):
    """One line, and an exit status other than 1."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc]


class Answer(Struct):
    state: str
    result: Raw = Raw(b"null")
    error: str | None = None
    suspended: bool = False


class Step:
    """One step of the delivery in SIDECAR_DELIVERY."""

    def __init__(self, client: Client, name: str) -> None:
        if not (delivery_id := os.environ.get("SIDECAR_DELIVERY", "").strip()):
            raise Failure("SIDECAR_DELIVERY is not set. Run this under `sidecar work`, or set it to a delivery's id.")
        self.name = name
        self.delivery_path = f"/v1/deliveries/{segment(delivery_id)}"
        self.path = f"{self.delivery_path}/steps/{segment(name)}"
        self._client = client

    def take(self, body: object, wait: float = 0) -> Answer:
        """Repeats the call until it is answered, which is safe because the first one to arrive stands."""
        has_complained = False
        while True:
            try:
                return self._client.call("POST", self.path, body, into=Answer, timeout=wait + TIMEOUT_SECONDS)
            except (Outage, Refused) as error:
                if isinstance(error, Refused) and error.code == "delivery_lost":
                    raise Ending(error.message, LOST) from None
                if isinstance(error, Refused) and error.code != "storage_full":
                    raise
                if not has_complained:
                    note(f"{error.message} Trying again.")
                has_complained = True
            time.sleep(PAUSE_SECONDS)

    def find(self) -> Answer | None:
        """Not by a GET, which would not count as a replay. A body with no kind is refused only for a new step."""
        try:
            return self.take({"suspend": False})
        except Refused as refusal:
            if refusal.code != "invalid_request":
                raise
            return None

    def require_no_failure(self, answer: Answer) -> None:
        if answer.state == "timed_out":
            raise Ending(f"The step {shown(self.name)} has timed out.", TIMED_OUT)
        if answer.state not in ("done", "waiting"):
            raise Ending(f"The step {shown(self.name)} has failed: {answer.error or answer.state}", FAILED)
