"""What the demo asks, and what the stand-in for the model answers."""

from sidecar.cli.demo.roles import NOTES
from sidecar.cli.stand_in import Rule

QUESTION = "How should a client retry?"
SUBJECTS = ("timeouts", "backoff", "idempotency")
REPORT = (
    "Give every request a timeout. Wait longer after each failure, and add jitter.\n"
    "Send an idempotency key, so that a repeat does no harm."
)
RULES = [Rule("List what to research", " ".join(SUBJECTS)), Rule("Write the report", REPORT)]
# The plan, each researcher's loop, the outline and the report.
CALLS = 1 + len(SUBJECTS) * NOTES + 2
