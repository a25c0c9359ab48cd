"""Holds such an event back until the namespace is at format 2.

To a sidecar that reads only format 1 it is not an event: a back-fill or a reader there would skip it in silence.
"""

from sidecar.api.feature import Feature, Parts
from sidecar.core.errors import UpgradePending
from sidecar.core.formats.names import check_name
from sidecar.core.formats.patterns import check_plain_type
from sidecar.core.kernel import Kernel
from sidecar.core.nats.label import label_of
from sidecar.messaging.events.models import Event
from sidecar.messaging.events.service import PublishStep


def _is_wide(event: Event) -> bool:
    try:
        check_plain_type(event.attributes["type"])
        if "subject" in event.attributes:
            check_name(event.attributes["subject"])
    except ValueError:
        return True
    return False


def build(kernel: Kernel) -> Parts:
    async def require_format(event: Event) -> Event:
        if _is_wide(event):
            # By the log's label, so that publishing still needs NATS alone.
            info = kernel.log.latest_info
            if not (info and WIDE_EVENTS.name in label_of(info).level.features):
                await kernel.formats.require(WIDE_EVENTS.name)
        return event

    return Parts([PublishStep(require_format, [UpgradePending])])


WIDE_EVENTS = Feature("wide_events", build, format=2)
