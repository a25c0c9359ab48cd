"""Makes what an operation's examples speak of, afresh for each call."""

import itertools
import json
from urllib.parse import quote

from sidecar.api.openapi.values import A_DELIVERY, A_HASH, A_TOKEN
from tests.api.openapi.contract import BY_ID
from tests.work.jobs.calls import post, signed

SHORT_WAIT = 0.01

_NAMES = ("writer", "report", "invoice-17", "models", "r1", "plans", "batch_42", "research.done", "nightly")
_numbers = itertools.count()


class Stage:
    """`live` has the real value for each one in the examples."""

    def __init__(self, sidecar):
        number = next(_numbers)
        self.sidecar = sidecar
        self.live = {name: f"{name}-{number}" for name in _NAMES}

    def real(self, value):
        if isinstance(value, dict):
            return {key: self.real(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.real(item) for item in value]
        return self.live.get(value, value)

    def request(self, call, example="usual"):
        """The example's path, body, headers and query."""
        variables = self.real(call.examples("path"))
        path = call.path.format_map({name: quote(value) for name, value in variables.items()})
        query = {
            name: SHORT_WAIT if name in ("wait", "next") else ",".join(it) if isinstance(it, list) else it
            for name, it in self.real(call.examples("query")).items()
        }
        headers = {name: str(value) for name, value in call.examples("header").items()}
        body = self.real(call.bodies()[example])
        if body is not None:
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        return path, body, headers, query

    async def send(self, call, example="usual"):
        path, body, headers, query = self.request(call, example)
        if "servers" in call.spec:
            return await post(self.sidecar.ingress + path, body, signed(body))
        return await self.sidecar.call(call.method, path, body, headers, **query)

    async def do(self, operation_id):
        return (await self.send(BY_ID[operation_id])).ok()

    async def set_for(self, call):
        if str(call) not in ("acquireLease", "holdLease", "claimOnce", "submitRun"):  # these need a free name
            for step in _STEPS.get(call.spec["tags"][0], ()):
                await (self.do(step) if isinstance(step, str) else step(self))
        if str(call) == "retryTask":
            await _give_up(self)
        return self


async def _deliver(stage):
    """A task is claimed, and an event is ready."""
    stage.live[A_DELIVERY] = (await stage.sidecar.take(stage.live["writer"]))["id"]
    await stage.do("publish")


async def _give_up(stage):
    await stage.sidecar.nack({"id": stage.live[A_DELIVERY]}, outcome="dead", error="No.")
    (letter,) = await stage.sidecar.dead(subscription=stage.live["writer"])
    stage.live[BY_ID["dropDeadLetter"].examples("path")["id"]] = letter["id"]


def _token_from(operation_id, field):
    async def step(stage):
        stage.live[A_TOKEN] = (await stage.do(operation_id))[field]

    return step


async def _upload(stage):
    uploaded = await stage.do("uploadArtifact")
    stage.live[A_HASH], stage.live[A_TOKEN] = uploaded["url"].removeprefix("/v1/artifacts/").split("?token=")


async def _write(stage):
    await stage.do("putSpace")
    (await stage.sidecar.put(f"/v1/state/{stage.live['plans']}/outline", {"value": {"sections": 1}})).ok()


async def _take_step(stage):
    (await stage.sidecar.post(f"/v1/deliveries/{stage.live[A_DELIVERY]}/steps/charge", {"result": 1})).ok()


async def _erase(stage):
    stage.live[BY_ID["getErasure"].examples("path")["id"]] = (await stage.do("beginErasure"))["id"]


async def _audited(stage):
    await stage.sidecar.get("/v1/audit", wait=10)


_DELIVERY = ("putSubscription", "submitRun", _deliver)
_STEPS = {
    "events": ("publish",),
    "subscriptions": ("putSubscription",),
    "deliveries": _DELIVERY,
    "dead letters": (*_DELIVERY, _give_up),
    "leases": (_token_from("acquireLease", "token"),),
    "once": (_token_from("claimOnce", "token"),),
    "budgets": ("putBudget", _token_from("takeBudget", "ticket")),
    "runs": _DELIVERY,
    "links": ("submitRun",),
    "steps": (*_DELIVERY, _take_step),
    "output": (*_DELIVERY, "sayOutput"),
    "proxy": _DELIVERY,
    "spending": _DELIVERY,
    "artifacts": (_upload,),
    "state": (_write,),
    "jobs": ("registerJob",),
    "schedules": ("putSchedule",),
    "erasures": (_erase,),
    "schemas": ("putSchema",),
    "audit": ("publish", _audited),
    "fleet": (*_DELIVERY, "ack"),
}
