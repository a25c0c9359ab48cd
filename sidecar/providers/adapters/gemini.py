"""Google's Gemini API"""

from sidecar.jobs.models import Finding, Outcome
from sidecar.providers.adapter import Adapter, JobKind, count_at, dig, endings

_CANCELLED = 1  # in google.rpc.Code


def _read_operation(operation: object) -> Finding | None:
    if dig(operation, "done") is not True:
        return Finding("running") if isinstance(operation, dict) and operation else None
    if dig(operation, "error") is None:
        return Finding("done", Outcome.SUCCEEDED)
    return Finding("error", Outcome.CANCELLED if count_at(operation, "error.code") == _CANCELLED else Outcome.FAILED)


def _last_segment(name: str) -> str:
    """An id comes with or without its collection, as in `batches/b1`."""
    return name.rpartition("/")[2] or name


ADAPTER = Adapter(
    base_url="https://generativelanguage.googleapis.com",
    webhook_name_field="type",
    key_headers=("x-goog-api-key",),
    job_key=_last_segment,
    kinds=(
        JobKind(
            "batch",
            endings(
                succeeded="succeeded BATCH_STATE_SUCCEEDED JOB_STATE_SUCCEEDED",
                failed="failed BATCH_STATE_FAILED JOB_STATE_FAILED",
                cancelled="cancelled BATCH_STATE_CANCELLED JOB_STATE_CANCELLED",
                expired="expired BATCH_STATE_EXPIRED JOB_STATE_EXPIRED",
            ),
            status_path="/v1beta/batches/{id}",
            status_field="metadata.state",
            failed_items_field="metadata.batchStats.failedRequestCount",
            webhook_prefix="batch.",
            id_prefix="batches/",
            create_path="/v1[a-z]*/models/[^/]+:(batchGenerateContent|asyncBatchEmbedContent)",
            id_field="name",
        ),
        JobKind(
            "interaction",
            endings(succeeded="completed", failed="failed incomplete budget_exceeded", cancelled="cancelled"),
            status_path="/v1beta/interactions/{id}",
            webhook_prefix="interaction.",
            id_prefix="interactions/",
            create_path="/v1[a-z]*/interactions",
        ),
        JobKind(
            "operation",
            endings(succeeded="generated"),
            status_path="/v1beta/{name}",
            read=_read_operation,
            webhook_prefix="video.",
            id_prefix="models/",
            create_path="/v1[a-z]*/models/[^/]+:predictLongRunning",
            id_field="name",
        ),
    ),
)
