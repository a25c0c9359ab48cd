"""Google's Gemini API"""

from dataclasses import replace

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, count_at, dig, endings
from sidecar.providers.adapters.openai import CHAT, EMBEDDINGS
from sidecar.work.jobs.models import Finding, Outcome

_CANCELLED = 1  # in google.rpc.Code
# A `base_url` may have the version. Vertex's paths go on with a project, and its jobs are polled in other ways.
_VERSION = "(.*/v1[a-z]*)?"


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
                succeeded="succeeded BATCH_STATE_SUCCEEDED JOB_STATE_SUCCEEDED JOB_STATE_PARTIALLY_SUCCEEDED",
                failed="failed BATCH_STATE_FAILED JOB_STATE_FAILED",
                cancelled="cancelled BATCH_STATE_CANCELLED JOB_STATE_CANCELLED",
                expired="expired BATCH_STATE_EXPIRED JOB_STATE_EXPIRED",
            ),
            status_path="/v1beta/batches/{id}",
            status_field="metadata.state",
            failed_items_field="metadata.batchStats.failedRequestCount",
            webhook_prefix="batch.",
            id_prefix="batches/",
            create_path=f"{_VERSION}/models/[^/]+:(batchGenerateContent|asyncBatchEmbedContent)",
            id_field="name",
        ),
        # What follows one that requires something is another interaction, with an id of its own.
        JobKind(
            "interaction",
            endings(
                succeeded="completed",
                failed="failed incomplete budget_exceeded requires_action requires_continuation",
                cancelled="cancelled",
            ),
            status_path="/v1beta/interactions/{id}",
            webhook_prefix="interaction.",
            announced=("requires_action", "requires_continuation"),
            id_prefix="interactions/",
            create_path=f"{_VERSION}/interactions",
            streamed_id_field="interaction.id",
            background_field="background",
        ),
        JobKind(
            "operation",
            endings(succeeded="generated"),
            status_path="/v1beta/{name}",
            read=_read_operation,
            webhook_prefix="video.",
            id_prefix="models/",
            create_path=f"{_VERSION}/(models/[^/]+:predictLongRunning|fileSearchStores/[^/]+:importFile|tunedModels)",
            id_field="name",
        ),
    ),
    key_parameter="key",
    inference=(
        Inference(
            "generate_content",
            ".*/(models|tunedModels|endpoints)/(?P<model>[^/]+):(generateContent|streamGenerateContent)",
            ("generationConfig.maxOutputTokens", "generation_config.max_output_tokens"),
            has_running_totals=True,
        ),
        Inference("interactions", ".*/interactions", ("generation_config.max_output_tokens",)),
        Inference("embeddings", ".*/models/(?P<model>[^/]+):(embedContent|batchEmbedContents)", ()),
        replace(CHAT, has_running_totals=True),
        EMBEDDINGS,
    ),
    rate_limits=RateLimits(
        lasting={"error.details.*.violations.*.quotaId": "PerDay", "error.message": "limit: 0(?![0-9.])"},
        delay_fields=("error.details.*.retryDelay", "error.message"),
    ),
)
