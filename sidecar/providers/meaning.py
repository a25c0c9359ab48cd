"""What a webhook's payload says."""

from typing import NamedTuple

from sidecar.core.formats.names import check_name, shown
from sidecar.providers.adapter import Adapter, word_at
from sidecar.work.jobs.models import Finding


class NotUnderstood(Exception):
    """Says why, for the dead letter."""


class AboutAJob(NamedTuple):
    key: str
    finding: Finding
    is_announced: bool  # as an event of its own
    needs_poll: bool


def read_webhook(adapter: Adapter, payload: object) -> AboutAJob | None:
    """None if it is about no job."""
    if not payload:
        raise NotUnderstood("The payload is empty.")
    if adapter.webhook_name_field is None:
        return None
    name = word_at(payload, adapter.webhook_name_field)
    if name is None:
        # Nothing is known of a generic provider's other webhooks, so one that names no job is taken for such.
        if adapter.base_url is None and word_at(payload, adapter.kinds[0].webhook_id_field) is None:
            return None
        raise NotUnderstood(f"The payload has no {shown(adapter.webhook_name_field)}.")
    for kind in adapter.kinds:
        if kind.webhook_prefix is not None and name.startswith(kind.webhook_prefix):
            finding = kind.finding(name.removeprefix(kind.webhook_prefix), payload)
            is_announced = not finding.outcome or finding.status in kind.announced
            needs_poll = kind.reason is not None and finding.status in kind.reason.webhooks
            try:
                key = adapter.job_key(check_name(word_at(payload, kind.webhook_id_field) or ""))
                return AboutAJob(key, finding, is_announced, needs_poll)
            except ValueError:
                if not is_announced:
                    where = shown(kind.webhook_id_field)
                    raise NotUnderstood(f"The payload says {shown(name)}, but has no job's id in {where}.") from None
    return None
