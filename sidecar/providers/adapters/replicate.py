"""Replicate, whose webhooks are whole predictions"""

from sidecar.providers.adapter import Adapter, JobKind, endings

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
)
