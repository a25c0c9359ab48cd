"""Anthropic"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, count_at, endings, word_at
from sidecar.work.jobs.models import Finding, Outcome

_COUNTS = {
    "succeeded": Outcome.SUCCEEDED,
    "canceled": Outcome.CANCELLED,
    "errored": Outcome.FAILED,
    "expired": Outcome.EXPIRED,
}


def _read_batch(batch: object) -> Finding | None:
    """Every batch is `ended` in the end, and only its counts say how."""
    status = word_at(batch, "processing_status")
    if status != "ended":
        return Finding(status) if status else None
    counts = {outcome: count_at(batch, f"request_counts.{name}") or 0 for name, outcome in _COUNTS.items()}
    outcome = next((outcome for outcome, count in counts.items() if count), Outcome.SUCCEEDED)
    if counts[Outcome.CANCELLED]:
        outcome = Outcome.CANCELLED
    return Finding(status, outcome, sum(counts.values()) - counts[Outcome.SUCCEEDED])


ADAPTER = Adapter(
    base_url="https://api.anthropic.com",
    webhook_name_field="data.type",
    # Older SDKs and API versions use the second.
    key_headers=("Authorization", "x-api-key"),
    headers={"anthropic-version": "2026-10-21"},
    kinds=(
        JobKind(
            "batch",
            {},
            status_path="/v1/messages/batches/{id}",
            read=_read_batch,
            id_prefix="msgbatch_",
            create_path="/v1/messages/batches",
        ),
        # One that is terminated before it has gone idle did not finish, be it by an error or by being archived.
        JobKind(
            "session",
            endings(succeeded="idle status_idled", failed="terminated status_terminated"),
            status_path="/v1/sessions/{id}",
            headers={"anthropic-beta": "managed-agents-2026-04-01"},
            webhook_prefix="session.",
            webhook_id_field="data.session_id",
        ),
        JobKind(
            "deployment_run",
            endings(succeeded="succeeded", failed="failed"),
            webhook_prefix="deployment_run.",
            webhook_id_field="data.deployment_run_id",
        ),
    ),
    inference=(
        Inference(
            "messages",
            "/v1/messages",
            output_caps=("max_tokens",),
            input=("input_tokens", "cache_creation_input_tokens"),
            output=("output_tokens",),
            cache_reads="cache_read_input_tokens",
            opening_usage_at="message.usage",
        ),
    ),
    rate_limits=RateLimits(
        lasting={"error.details.error_code": "(enforced|contract)_spend_limit_reached"},
        reset_headers={
            f"anthropic-ratelimit-{limit}-remaining": f"anthropic-ratelimit-{limit}-reset"
            for limit in ("requests", "tokens", "input-tokens", "output-tokens")
        },
    ),
)
