"""Which job an entry of the log is about, where its `run` and `tenant` do not show an erasure that it is covered."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from sidecar.core.errors import InvalidRequest
from sidecar.core.log.entries import Entry
from sidecar.providers.adapters import adapter_for
from sidecar.providers.meaning import NotUnderstood, read_webhook
from sidecar.providers.payloads import parse_payload
from sidecar.providers.webhooks.models import SUBSCRIPTION, Stored

_ANNOUNCED = "sidecar.webhook."


class _Facts(Struct):
    provider: str
    id: str
    via: str | None


class _JobEvent(Struct):
    data: _Facts


def job_of(entry: Entry, tenant: str | None) -> str | None:
    """The job's name, for a webhook as it came or as it was announced, and for an event of one of the tenant's jobs."""
    head = entry.head
    if head is None or head.subject is None:
        return None
    if head.type.startswith(_ANNOUNCED):
        return f"{head.type.removeprefix(_ANNOUNCED)}\n{head.subject}"
    with suppress(ValueError, msgspec.DecodeError, InvalidRequest, NotUnderstood):
        if head.type.startswith(f"{SUBSCRIPTION}."):
            stored = msgspec.json.decode(entry.body, type=Stored)
            about = read_webhook(adapter_for(stored.description), parse_payload(stored.body)[1])
            return f"{stored.provider}\n{about.key}" if about else None
        if tenant is not None and head.tenant == tenant:
            facts = msgspec.json.decode(entry.body, type=_JobEvent).data
            return f"{facts.provider}\n{facts.id}"
    return None
