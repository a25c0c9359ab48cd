"""OpenAI"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, endings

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
            create_path="/v1/batches",
        ),
        JobKind(
            "response",
            endings(succeeded="completed", failed="failed incomplete", cancelled="cancelled"),
            status_path="/v1/responses/{id}",
            webhook_prefix="response.",
            id_prefix="resp_",
            create_path="/v1/responses",
            streamed_id_field="response.id",
            background_field="background",
        ),
        JobKind(
            "fine_tuning",
            endings(succeeded="succeeded", failed="failed", cancelled="cancelled"),
            status_path="/v1/fine_tuning/jobs/{id}",
            webhook_prefix="fine_tuning.job.",
            id_prefix="ftjob-",
            create_path="/v1/fine_tuning/jobs",
        ),
        JobKind(
            "video",
            endings(succeeded="completed", failed="failed"),
            status_path="/v1/videos/{id}",
            webhook_prefix="video.",
            id_prefix="video_",
            create_path="/v1/videos",
        ),
        # Its status path also needs the eval's id, which a job does not have.
        JobKind(
            "eval_run",
            endings(succeeded="succeeded completed", failed="failed", cancelled="canceled"),
            webhook_prefix="eval.run.",
            id_prefix="evalrun_",
            create_path="/v1/evals/[^/]+/runs",
        ),
    ),
    inference=(
        Inference(
            "responses",
            "/v1/responses",
            output_caps=("max_output_tokens",),
            input=("input_tokens",),
            output=("output_tokens",),
            total="total_tokens",
            usage_at=("usage", "response.usage"),
        ),
        Inference(
            "chat",
            "/v1/(chat/)?completions",
            output_caps=("max_completion_tokens", "max_tokens"),
            input=("prompt_tokens",),
            output=("completion_tokens",),
            total="total_tokens",
        ),
        Inference("embeddings", "/v1/embeddings", output_caps=(), input=("prompt_tokens",), total="total_tokens"),
    ),
    rate_limits=RateLimits(
        lasting={
            "error.type": "insufficient_quota",
            "error.code": "insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded",
        },
        delay_fields=("error.message",),
        reset_headers={
            f"x-ratelimit-remaining-{limit}": f"x-ratelimit-reset-{limit}"
            for limit in ("requests", "tokens", "project-tokens")
        },
    ),
)
