"""The attributes of OpenTelemetry's conventions for messaging and for CloudEvents."""

from sidecar.ops.traces.models import Attributes


def about_event(operation: str, operation_type: str, event_id: str, event_type: str, run: str | None) -> Attributes:
    return {
        "messaging.system": "sidecar",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation_type,
        "messaging.destination.name": event_type,
        "messaging.message.id": event_id,
        "messaging.message.conversation_id": run,
        "cloudevents.event_id": event_id,
        "cloudevents.event_type": event_type,
        "sidecar.run.id": run,
    }
