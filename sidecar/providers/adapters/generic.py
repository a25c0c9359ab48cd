"""An adapter from settings alone, and the settings' amendments to any adapter."""

import re
from dataclasses import replace

from sidecar.providers.adapter import Adapter, Inference, JobKind
from sidecar.providers.settings import Description, ProviderSettings
from sidecar.providers.usage import UsageFormat
from sidecar.work.jobs.models import Outcome


def described(description: Description) -> Adapter:
    if not _outcomes(description):
        return Adapter(base_url=None, kinds=())
    status_field = description.status_field or "status"
    id_field = description.id_field or "id"
    kind = JobKind(
        "job",
        {},
        status_path=description.status_path,
        status_field=description.poll_status_field or status_field,
        failed_items_field=description.failed_items_field,
        webhook_prefix="",
        webhook_id_field=id_field,
        create_path=description.create_path and re.escape(description.create_path),
        id_field=description.created_id_field or id_field,
    )
    return Adapter(base_url=None, kinds=(kind,), webhook_name_field=status_field)


def amended(adapter: Adapter, description: Description) -> Adapter:
    """Providers add statuses and move paths without waiting for a release of this file."""
    kinds = tuple(
        replace(
            kind,
            outcomes={**kind.outcomes, **_outcomes(description)},
            status_path=description.status_paths.get(kind.name, kind.status_path),
        )
        for kind in adapter.kinds
    )
    return replace(adapter, kinds=kinds)


def metered(adapter: Adapter, settings: ProviderSettings) -> Adapter:
    """With the settings' own inference call, which goes before the vendor's."""
    inference, formats = adapter.inference, adapter.usage_formats
    if not settings.count_cache_reads:
        formats = tuple(replace(usage, counts_cache_reads=False) for usage in formats)
    if given := settings.inference:
        own = Inference(
            "inference",
            "|".join(re.escape(path.rstrip("/")).replace(r"\*", "[^/]+") for path in given.paths),
            output_caps=(str(given.output_cap_field),),
            has_running_totals=True,
            usage=UsageFormat((str(given.input_field),), (str(given.output_field),), at=(str(given.usage_field),)),
        )
        inference = (own, *inference)
    return replace(adapter, inference=inference, usage_formats=formats)


def _outcomes(description: Description) -> dict[str, Outcome]:
    listed = {
        Outcome.SUCCEEDED: description.succeeded,
        Outcome.FAILED: description.failed,
        Outcome.CANCELLED: description.cancelled,
        Outcome.EXPIRED: description.expired,
    }
    return {str(status).strip().lower(): outcome for outcome, statuses in listed.items() for status in statuses}
