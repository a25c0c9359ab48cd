"""Replicate, whose webhooks are whole predictions"""

from sidecar.providers.adapter import Adapter, Inference, JobKind, RateLimits, endings

_ENDINGS = endings(succeeded="succeeded", failed="failed", cancelled="canceled", expired="aborted")

ADAPTER = Adapter(
    base_url="https://api.replicate.com",
    webhook_name_field="status",
    kinds=(
        JobKind(
            "prediction",
            _ENDINGS,
            status_path="/v1/predictions/{id}",
            webhook_prefix="",
            webhook_id_field="id",
            create_path=".*/predictions",
        ),
        JobKind(
            "training",
            _ENDINGS,
            status_path="/v1/trainings/{id}",
            webhook_prefix="",
            webhook_id_field="id",
            create_path=".*/trainings",
        ),
    ),
    inference=(
        # Only some models report counts, and only to a caller who waits for the result.
        Inference(
            "predictions",
            ".*?(/(models|deployments)/(?P<model>[^/]+/[^/]+))?/predictions",
            ("input.max_tokens", "input.max_new_tokens"),
        ),
    ),
    rate_limits=RateLimits(delay_fields=("detail",)),
)
