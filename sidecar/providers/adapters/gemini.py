"""Google's Gemini API"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, count_at, dig, endings
from sidecar.work.jobs.models import Finding, Outcome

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
            create_path="/v1[a-z]*/models/[^/]+:predictLongRunning",
            id_field="name",
        ),
    ),
    key_parameter="key",
    inference=(
        Inference(
            "generate_content",
            "/v1[a-z]*/(models|tunedModels)/(?P<model>[^/]+):(generateContent|streamGenerateContent)",
            output_caps=("generationConfig.maxOutputTokens", "generation_config.max_output_tokens"),
            input=("promptTokenCount", "toolUsePromptTokenCount"),
            output=("candidatesTokenCount", "thoughtsTokenCount"),
            total="totalTokenCount",
            usage_at=("usageMetadata",),
            has_running_totals=True,
        ),
        Inference(
            "interactions",
            "/v1[a-z]*/interactions",
            output_caps=("generation_config.max_output_tokens",),
            input=("total_input_tokens",),
            output=("total_output_tokens", "total_thought_tokens"),
            total="total_tokens",
            usage_at=("usage", "interaction.usage"),
        ),
        Inference(
            "embeddings",
            "/v1[a-z]*/models/(?P<model>[^/]+):(embedContent|batchEmbedContents)",
            output_caps=(),
            input=("promptTokenCount",),
            usage_at=("usageMetadata",),
        ),
    ),
    rate_limits=RateLimits(
        lasting={"error.details.*.violations.*.quotaId": "PerDay"},
        delay_fields=("error.details.*.retryDelay", "error.message"),
    ),
)
