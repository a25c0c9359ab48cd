"""The scripts of schedules, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Page, Script
from sidecar.work.schedules.models import Firing, Schedule

FEATURE = "schedules"
KIND = "schedule"


class Put(Struct):
    outcome: str
    schedule: Schedule


PUT = Script("put_schedule", Put)
PAUSE = Script("pause_schedule", Schedule)
DELETE = Script("delete_schedule", bool)
SHOW = Script("show_schedules", Page[Schedule])
TEND = Script[Schedule | None]("tend_schedule", Schedule | None)
TRIGGER = Script("trigger_schedule", Firing, grows=True)
