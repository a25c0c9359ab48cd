"""Mistral, whose jobs have no webhooks"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, endings

ADAPTER = Adapter(
    base_url="https://api.mistral.ai",
    kinds=(
        JobKind(
            "batch",
            endings(succeeded="SUCCESS", failed="FAILED", cancelled="CANCELLED", expired="TIMEOUT_EXCEEDED"),
            status_path="/v1/batch/jobs/{id}",
            failed_items_field="failed_requests",
            create_path="/v1/batch/jobs",
        ),
        JobKind(
            "fine_tuning",
            endings(succeeded="SUCCESS", failed="FAILED FAILED_VALIDATION", cancelled="CANCELLED"),
            status_path="/v1/fine_tuning/jobs/{id}",
            create_path="/v1/fine_tuning/jobs",
        ),
    ),
    inference=(
        Inference(
            "chat",
            "/v1/(chat|fim|agents)/completions",
            output_caps=("max_tokens",),
            input=("prompt_tokens",),
            output=("completion_tokens",),
            total="total_tokens",
        ),
        Inference("embeddings", "/v1/embeddings", output_caps=(), input=("prompt_tokens",), total="total_tokens"),
    ),
)
