"""Registers the jobs that calls create."""

import asyncio
import logging
from functools import partial

from sidecar.core.errors import SidecarError, StorageFull
from sidecar.core.formats.fields import Name
from sidecar.core.formats.names import shown
from sidecar.core.formats.tenants import TenantName
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.providers.adapter import JobKind
from sidecar.providers.provider import Provider
from sidecar.providers.proxy.models import JobNotRegistered
from sidecar.providers.proxy.options import Options
from sidecar.providers.proxy.picking import Scalar
from sidecar.work.jobs.models import JobRequest
from sidecar.work.jobs.service import JobService

log = logging.getLogger(__name__)

_CALLERS_SECONDS = 2
_TRYING_SECONDS = 600


class Registrar:
    def __init__(self, kernel: Kernel, jobs: JobService) -> None:
        self._kernel = kernel
        self._jobs = jobs

    async def require_ready(self) -> None:
        """Better no job than one that nobody watches."""
        await self._kernel.gate.require_open()
        if full := self._kernel.scripts.full:
            raise StorageFull(full)

    async def register(
        self, provider: Provider, kind: JobKind, found_id: Scalar | None, options: Options, tenant: str | None
    ) -> str:
        """Returns the job's id."""
        try:
            job_id = Name.parse(str(found_id) if type(found_id) is int else found_id)
        except ValueError:
            raise JobNotRegistered(
                f"The provider accepted the call, but its reply has no usable '{kind.id_field}', so no job is "
                "registered. Look for the job at the provider before you repeat the call."
            ) from None
        request = JobRequest(provider=Name(provider.name), id=job_id, kind=Name(kind.name), **options.job or {})
        request.tenant = TenantName(tenant) if tenant else None
        reason: str | None = "The sidecar's backends did not take it in time."

        async def keep_trying() -> None:
            nonlocal reason
            try:
                async with asyncio.timeout(_TRYING_SECONDS):
                    await outlast_outages(partial(self._jobs.register, request, options.traceparent))
                reason = None
            except (SidecarError, TimeoutError) as error:
                reason = str(error) or reason
                log.warning("job not registered", extra={"provider": provider.name, "job": job_id, "reason": reason})

        await asyncio.wait([self._kernel.background.errand(keep_trying())], timeout=_CALLERS_SECONDS)
        if reason:
            raise JobNotRegistered(
                f"The provider created the job {shown(job_id)}, but it is not registered. {reason} "
                "Do not repeat the call: register the job with POST /v1/jobs.",
                job={"provider": provider.name, "id": str(job_id), "kind": kind.name},
            )
        return str(job_id)
