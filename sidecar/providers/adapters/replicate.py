"""Replicate, whose webhooks are whole predictions"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, endings

ADAPTER = Adapter(
    base_url="https://api.replicate.com",
    webhook_name_field="status",
    kinds=(
        JobKind(
            "prediction",
            endings(succeeded="succeeded", failed="failed", cancelled="canceled", expired="aborted"),
            status_path="/v1/predictions/{id}",
            webhook_prefix="",
            webhook_id_field="id",
            create_path="/v1/((models|deployments)/[^/]+/[^/]+/)?predictions",
        ),
    ),
    inference=(
        # Only some models report counts, and only to a caller who waits for the result.
        Inference(
            "predictions",
            "/v1/((models|deployments)/(?P<model>[^/]+/[^/]+)/)?predictions",
            output_caps=("input.max_tokens", "input.max_new_tokens"),
            input=("input_token_count",),
            output=("output_token_count",),
            usage_at=("metrics",),
        ),
    ),
    rate_limits=RateLimits(delay_fields=("detail",)),
)
