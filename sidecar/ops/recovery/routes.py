"""/v1/recovery"""

from contextlib import suppress

import msgspec
from aiohttp import web

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NoFields, Query, read_model
from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.ops.recovery.service import RecoveryService


def recovery_routes(kernel: Kernel, service: RecoveryService) -> list[web.RouteDef]:
    async def preview(request: web.Request) -> web.Response:
        Query(request)
        return json_reply(msgspec.to_builtins(await service.run(apply=False)))

    async def recover(request: web.Request) -> web.Response:
        await read_model(request, NoFields)
        report = await service.run(apply=True)
        with suppress(BackendUnavailable):  # the report stands, and /readyz says what else is wrong
            await kernel.gate.recheck()
        return json_reply(msgspec.to_builtins(report))

    return [web.get("/v1/recovery", preview), web.post("/v1/recovery", recover)]
