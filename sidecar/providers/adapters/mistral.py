"""Mistral, whose jobs have no webhooks"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, endings
from sidecar.providers.adapters.openai import CHAT, EMBEDDINGS, RESPONSES

ADAPTER = Adapter(
    base_url="https://api.mistral.ai",
    kinds=(
        JobKind(
            "batch",
            endings(succeeded="SUCCESS", failed="FAILED", cancelled="CANCELLED", expired="TIMEOUT_EXCEEDED"),
            status_path="/v1/batch/jobs/{id}",
            failed_items_field="failed_requests",
            create_path=".*/batch/jobs",
        ),
        JobKind(
            "fine_tuning",
            endings(succeeded="SUCCESS", failed="FAILED FAILED_VALIDATION", cancelled="CANCELLED"),
            status_path="/v1/fine_tuning/jobs/{id}",
            create_path=".*/fine_tuning/jobs",
        ),
        JobKind(
            "workflow",
            endings(succeeded="COMPLETED", failed="FAILED TERMINATED", cancelled="CANCELED", expired="TIMED_OUT"),
            status_path="/v1/workflows/executions/{id}",
            create_path=".*/workflows/(registrations/)?[^/]+/execute",
            id_field="execution_id",
        ),
    ),
    inference=(
        CHAT,
        RESPONSES,
        Inference("conversations", ".*/conversations(/[^/]+(/restart)?)?", ("completion_args.max_tokens",)),
        EMBEDDINGS,
    ),
)
