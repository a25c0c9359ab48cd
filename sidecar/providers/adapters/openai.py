"""OpenAI"""

from sidecar.providers.adapter import Adapter, JobKind, endings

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
)
