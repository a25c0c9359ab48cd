"""The job scripts, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script
from sidecar.work.jobs.models import Job, Poll


class Registered(Struct):
    job: Job
    is_new: bool


class JobPage(Struct):
    jobs: list[Job]
    cursor: int | None = None


REGISTER = Script("register_job", Registered, grows=True)
READ = Script[Job | None]("read_job", Job | None)
LIST = Script("list_jobs", JobPage)
TEND = Script("tend_jobs", bool)
TAKE_POLLS = Script("take_polls", list[Poll])
RECORD_POLL = Script("record_poll", bool)
WAKE_POLLER = Script("wake_poller", bool)
