"""Anthropic, also on Bedrock, Vertex and Foundry"""

from urllib.parse import urlencode

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, Reason, count_at, dig, endings, word_at
from sidecar.providers.adapters.openai import CHAT
from sidecar.work.jobs.models import Finding, Outcome

_MANAGED_AGENTS = {"anthropic-beta": "managed-agents-2026-04-01"}
# Only the first has a stop reason. If one of the others is later, another turn has begun since.
_TURN_EVENTS = ("session.status_idle", "session.status_running", "user.message", "user.define_outcome")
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


def _read_stop_reason(events: object) -> str | None:
    return word_at(events, "data.0.stop_reason.type")


def _read_deployment_run(run: object) -> Finding | None:
    """It has no status, but either an error or the session that it started."""
    if dig(run, "error"):
        return Finding("failed", Outcome.FAILED)
    return Finding("succeeded", Outcome.SUCCEEDED) if dig(run, "session_id") else None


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
            create_path=".*/messages/batches",
        ),
        # A session is idle before its first turn and after every turn, however that went. One that waits for an action
        # goes on under the same id, and so stays open.
        JobKind(
            "session",
            endings(
                succeeded="end_turn", failed="budget_reached refusal retries_exhausted terminated status_terminated"
            ),
            status_path="/v1/sessions/{id}",
            reason=Reason(
                ("idle", "terminated"),
                "/events?" + urlencode({"order": "desc", "limit": 1, "types[]": _TURN_EVENTS}, doseq=True),
                _read_stop_reason,
                webhooks=("status_idled", "idled"),
            ),
            headers=_MANAGED_AGENTS,
            webhook_prefix="session.",
            webhook_id_field="data.session_id",
            announced=("budget_reached",),
            create_path=".*/sessions",
        ),
        JobKind(
            "deployment_run",
            endings(succeeded="succeeded", failed="failed"),
            status_path="/v1/deployment_runs/{id}",
            read=_read_deployment_run,
            headers=_MANAGED_AGENTS,
            webhook_prefix="deployment_run.",
            webhook_id_field="data.deployment_run_id",
            create_path=".*/deployments/[^/]+/run",
        ),
        JobKind(
            "dream",
            endings(succeeded="completed", failed="failed", cancelled="canceled"),
            status_path="/v1/dreams/{id}",
            headers={"anthropic-beta": "dreaming-2026-04-21"},
            create_path=".*/dreams",
        ),
    ),
    inference=(
        Inference("messages", ".*/messages", ("max_tokens",)),
        # Bedrock, and Vertex
        Inference("messages", ".*/model/(?P<model>.+)/invoke(-with-response-stream)?", ("max_tokens",)),
        Inference("messages", ".*/model/(?P<model>.+)/converse(-stream)?", ("inferenceConfig.maxTokens",)),
        Inference("messages", ".*/models/(?!count-tokens:)(?P<model>[^/]+):(raw|streamRaw)Predict", ("max_tokens",)),
        CHAT,
    ),
    rate_limits=RateLimits(
        lasting={
            "error.details.error_code": "(enforced|contract)_spend_limit_reached",
            "error.message": "Extra usage is required",
        },
        reset_headers={
            f"anthropic-ratelimit-{limit}-remaining": f"anthropic-ratelimit-{limit}-reset"
            for limit in ("requests", "tokens", "input-tokens", "output-tokens")
        },
    ),
)
