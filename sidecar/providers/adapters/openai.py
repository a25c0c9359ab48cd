"""OpenAI, also on Azure"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, endings

# Other vendors offer these as well.
RESPONSES = Inference("responses", ".*/responses(/compact)?", ("max_output_tokens",))
CHAT = Inference("chat", ".*/completions", ("max_completion_tokens", "max_tokens"))
EMBEDDINGS = Inference("embeddings", ".*/embeddings", ())

ADAPTER = Adapter(
    base_url="https://api.openai.com",
    webhook_name_field="type",
    kinds=(
        JobKind(
            "batch",
            endings(succeeded="completed", failed="failed", cancelled="cancelled", expired="expired"),
            status_path="/v1/batches/{id}",
            failed_items_field="request_counts.failed",
            webhook_prefix="batch.",
            id_prefix="batch_",
            create_path=".*/batches",
        ),
        JobKind(
            "response",
            endings(succeeded="completed", failed="failed incomplete", cancelled="cancelled"),
            status_path="/v1/responses/{id}",
            webhook_prefix="response.",
            id_prefix="resp_",
            create_path=".*/responses",
            streamed_id_field="response.id",
            background_field="background",
        ),
        JobKind(
            "fine_tuning",
            endings(succeeded="succeeded", failed="failed", cancelled="cancelled"),
            status_path="/v1/fine_tuning/jobs/{id}",
            webhook_prefix="fine_tuning.job.",
            id_prefix="ftjob-",
            create_path=".*/fine_tuning/jobs",
        ),
        JobKind(
            "video",
            endings(succeeded="completed", failed="failed"),
            status_path="/v1/videos/{id}",
            webhook_prefix="video.",
            id_prefix="video_",
            create_path=".*/videos(/edits|/extensions|/[^/]+/remix)?",
        ),
        # Its status path also needs the eval's id, which a job does not have.
        JobKind(
            "eval_run",
            endings(succeeded="succeeded completed", failed="failed", cancelled="canceled"),
            webhook_prefix="eval.run.",
            id_prefix="evalrun_",
            create_path=".*/evals/[^/]+/runs",
        ),
    ),
    unwatched_jobs=".*/(agents/sessions|threads(/[^/]+)?/runs|vector_stores/[^/]+/file_batches)",
    inference=(RESPONSES, CHAT, EMBEDDINGS),
    rate_limits=RateLimits(
        lasting={
            "error.type": "insufficient_quota",
            "error.code": "insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded",
            "error.message": "retry after 86400 seconds",  # as Azure says that a day's quota is spent
        },
        delay_fields=("error.message",),
        reset_headers={
            f"x-ratelimit-remaining-{limit}": f"x-ratelimit-reset-{limit}"
            for limit in ("requests", "tokens", "project-tokens")
        },
    ),
)
