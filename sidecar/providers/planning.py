"""What a job's registration comes to, given its provider."""

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import shown
from sidecar.providers.adapter import JobKind
from sidecar.providers.provider import Provider, Providers
from sidecar.providers.settings import Kind
from sidecar.work.jobs.models import JobRequest, Plan
from sidecar.work.jobs.service import Planner

_SLA_SECONDS = 300
_SLA_WITHOUT_WEBHOOKS_SECONDS = 30


def kind_named(provider: Provider, name: str) -> JobKind | None:
    """A generic provider has one kind of job, and callers may call it what they like."""
    is_generic = provider.settings.kind is Kind.GENERIC
    return next((kind for kind in provider.adapter.kinds if is_generic or kind.name == name), None)


class ProviderPlanner(Planner):
    def __init__(self, providers: Providers) -> None:
        self._providers = providers

    def plan(self, request: JobRequest) -> Plan:
        provider = self._providers.named(request.provider, InvalidRequest)
        kinds = provider.adapter.kinds
        if not kinds:
            raise InvalidRequest(f"The provider {shown(provider.name)} has no jobs: its settings list no statuses.")
        guessed = next((kind for kind in kinds if kind.id_prefix and request.id.startswith(kind.id_prefix)), kinds[0])
        name = request.kind.strip().lower() if request.kind else guessed.name
        kind = kind_named(provider, name)
        if kind is None:
            raise InvalidRequest(f"'kind': must be one of {', '.join(it.name for it in kinds)}, not {shown(name)}.")
        if {".", ".."} & set(request.id.split("/")):
            raise InvalidRequest("'id': must not have '.' or '..' between slashes.")
        sla = provider.settings.sla
        has_webhook = kind.webhook_prefix is not None
        usual_sla = _SLA_SECONDS if has_webhook else _SLA_WITHOUT_WEBHOOKS_SECONDS
        key = str(provider.adapter.job_key(request.id))
        return Plan(key, name, usual_sla if sla is None else sla, kind.status_path is not None, has_webhook)

    def key_of(self, provider: str, job_id: str) -> str:
        known = self._providers.by_name.get(provider)
        return known.adapter.job_key(job_id) if known else job_id
