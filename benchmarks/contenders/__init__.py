"""Who is measured. To add one, write its agents in `benchmarks/agents`, subclass `Contender` and list it here."""

from benchmarks.contenders.base import Contender
from benchmarks.contenders.celery import Celery
from benchmarks.contenders.dbos import Dbos
from benchmarks.contenders.jetstream import JetStream
from benchmarks.contenders.restate import Restate
from benchmarks.contenders.sidecar import JournalSidecar, Sidecar, SocketJournalSidecar, SocketSidecar, SyncingSidecar

CONTENDERS: dict[str, Contender] = {
    contender.name: contender
    for contender in (
        Sidecar(),
        SocketSidecar(),
        JournalSidecar(),
        SocketJournalSidecar(),
        SyncingSidecar(),
        Celery("solo", database=1),
        Celery("prefork", database=2),
        Restate(),
        Dbos(),
        JetStream(),
    )
}
