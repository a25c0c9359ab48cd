"""A released and a current sidecar, each in a namespace of its own, which get the same requests."""

import asyncio
import itertools

from prometheus_client.parser import text_string_to_metric_families

from tests.release.differences import lost
from tests.release.operations import Stage, operations_of, outcome, start_with_provider


class Pair:
    def __init__(self, sidecars, document):
        self.released, self.current = self.sidecars = sidecars
        self.operations = operations_of(document)
        self.differences = []
        self.codes = set()  # that the release has answered with
        self._numbers = itertools.count()

    def bare_stages(self):
        number = next(self._numbers)
        return [Stage(sidecar, self.operations, number) for sidecar in self.sidecars]

    async def stages(self, operation):
        return await asyncio.gather(*(stage.set_for(operation) for stage in self.bare_stages()))

    async def send(self, stages, request, through=(None, None)):
        return await asyncio.gather(*(it.send(request, to) for it, to in zip(stages, through, strict=True)))

    def note(self, label, replies):
        old, new = map(outcome, replies)
        self.differences += lost(old, new, label)
        if isinstance(old.get("body"), dict):
            self.codes.add(old["body"].get("code"))

    async def compare(self, label, stages, request, through=(None, None)):
        """Notes the differences, and returns both replies."""
        replies = await self.send(stages, request, through)
        self.note(label, replies)
        return replies


async def sidecar_metrics(sidecar):
    families = text_string_to_metric_families((await sidecar.get("/metrics")).body.decode())
    return {
        it.name: {"type": it.type, "labels": {sample.name: sorted(sample.labels) for sample in it.samples}}
        for it in families
        if it.name.startswith("sidecar_")
    }


async def pair_of(fleet, release, provider, **settings):
    """Use it with `own_fleet`, since it leaves two namespaces behind."""
    token = settings.get("api_token")
    sidecars = await asyncio.gather(
        start_with_provider(fleet.spawn, provider, namespace="test-released", tree=release.tree, **settings),
        start_with_provider(fleet.spawn, provider, namespace="test-current", **settings),
    )
    for sidecar in sidecars if token else ():
        sidecar.session.headers["Authorization"] = f"Bearer {token}"
    return Pair(sidecars, (await sidecars[0].get("/openapi.json")).ok())
