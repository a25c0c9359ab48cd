"""A release's operations as its OpenAPI document gives them, and requests made from their examples."""

import json
import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlencode

from yarl import URL

from tests.harness.client import Reply
from tests.harness.fleet import free_port
from tests.release.differences import followed, without_guess
from tests.work.jobs.calls import KEY, SECRET, signed

_NAMES = ("writer", "report", "invoice-17", "models", "r1", "plans", "batch_42", "research.done")


def with_provider(url):
    """The settings for a stand-in as the provider `openai`, and for an ingress."""
    openai = {"kind": "openai", "base_url": url, "api_key": KEY, "webhook_secret": SECRET}
    return {"providers": json.dumps({"openai": openai}), "ingress_listen": f"127.0.0.1:{free_port()}"}


async def start_with_provider(start, url, **settings):
    """`start` is a fleet's `start` or `spawn`."""
    settings = with_provider(url) | settings
    sidecar = await start(**settings)
    sidecar.ingress = f"http://{settings['ingress_listen']}"
    return sidecar


@dataclass(frozen=True)
class Request:
    """It has the examples' values, which a `Stage` replaces with real ones. A body of bytes is sent as it is."""

    method: str
    path: str
    variables: dict = field(default_factory=dict)
    query: tuple = ()
    headers: dict = field(default_factory=dict)
    body: object = None

    def but(self, **changes):
        return replace(self, **changes)

    def with_headers(self, headers):
        return self.but(headers=self.headers | headers)

    def with_query(self, name, *values):
        return self.but(query=(*(it for it in self.query if it[0] != name), *((name, it) for it in values)))


class Operation:
    def __init__(self, document, method, path):
        self.document, self.method, self.path = document, method.upper(), path
        self.spec = document["paths"][path][method]
        self.id, self.tag = self.spec["operationId"], self.spec["tags"][0]
        self.body = followed(self.spec.get("requestBody", {}), document)
        self.has_effect = self.method != "GET" or self.id == "holdLease"

    def parameters(self, place):
        shared = self.document["paths"][self.path].get("parameters", ())
        every = [followed(it, self.document) for it in (*shared, *self.spec.get("parameters", ()))]
        return {it["name"]: it for it in every if it["in"] == place}

    def _examples(self, place):
        return {name: it["example"] for name, it in self.parameters(place).items() if "example" in it}

    def requests(self):
        """Its examples by name, with no waiting."""
        query = tuple(
            (name, "0" if name in ("wait", "next") else it[0] if isinstance(it, list) else str(it))
            for name, it in self._examples("query").items()
        )
        headers = {name: str(value) for name, value in self._examples("header").items()}
        request = Request(self.method, self.path, self._examples("path"), query, headers)
        for media in self.body.get("content", {}).values():
            return {name: request.but(body=_sendable(it["value"])) for name, it in media["examples"].items()}
        return {"usual": request}

    @property
    def usual(self):
        return self.requests()["usual"]


def _sendable(body):
    if isinstance(body, str):
        return body.encode()
    return body | {"wait": 0} if "wait" in body else body


def operations_of(document):
    pairs = [(method, path) for path, item in document["paths"].items() for method in item if method != "parameters"]
    return {it.id: it for it in (Operation(document, *pair) for pair in pairs)}


class Stage:
    """What one operation's examples speak of, made at one sidecar under names that end in `number`."""

    def __init__(self, sidecar, operations, number):
        self.sidecar, self._operations = sidecar, operations
        self._live = {name: f"{name}-{number}" for name in _NAMES}

    def _real(self, value):
        if isinstance(value, dict):
            return {key: self._real(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._real(item) for item in value]
        return self._live.get(value, value)

    async def send(self, request, through=None):
        """A stream is left once it has begun. A header whose value is None is not sent."""
        sidecar = through or self.sidecar
        path = request.path.format_map({name: quote(it, "/%") for name, it in self._real(request.variables).items()})
        query = urlencode([(name, self._real(value)) for name, value in request.query])
        body = request.body
        if not (body is None or isinstance(body, bytes)):
            body = json.dumps(self._real(body)).encode()
        base, headers = sidecar.url, request.headers
        if path.startswith("/hooks/"):
            base, headers = sidecar.ingress, signed((body or b"").decode(errors="replace").encode()) | headers
        url = URL(f"{base}{path}?{query}".removesuffix("?"), encoded=True)
        headers = {name: value for name, value in headers.items() if value is not None}
        async with sidecar.session.request(request.method, url, data=body, headers=headers) as response:
            is_stream = response.content_type == "text/event-stream"
            return Reply(response.status, response.headers, b"" if is_stream else await response.read())

    async def _do(self, operation_id):
        return (await self.send(self._operations[operation_id].usual)).ok()

    async def set_for(self, operation):
        if operation.id in ("acquireLease", "holdLease", "claimOnce", "submitRun"):  # these need a free name
            return self
        for step in _STEPS.get(operation.tag, ()):
            await (self._do(step) if isinstance(step, str) else step(self))
        return self

    def _example(self, operation_id):
        return self._operations[operation_id].usual

    async def _deliver(self):
        """A task is claimed, and an event is ready."""
        self._live[self._example("ack").variables["id"]] = (await self.sidecar.take(self._live["writer"]))["id"]
        await self._do("publish")

    async def _give_up(self):
        (await self.send(self._example("nack").but(body={"outcome": "dead", "error": "No."}))).ok()
        (letter,) = await self.sidecar.dead(subscription=self._live["writer"])
        self._live[self._example("dropDeadLetter").variables["id"]] = letter["id"]

    async def _acquire(self):
        self._live[self._example("releaseLease").body["token"]] = (await self._do("acquireLease"))["token"]

    async def _claim(self):
        self._live[self._example("releaseOnce").body["token"]] = (await self._do("claimOnce"))["token"]

    async def _take(self):
        self._live[self._example("settleBudget").body["ticket"]] = (await self._do("takeBudget"))["ticket"]

    async def _upload(self):
        token = (await self._do("uploadArtifact"))["url"].partition("?token=")[2]
        self._live[dict(self._example("downloadArtifact").query)["token"]] = token

    async def _write(self):
        (await self.send(self._example("putKey").but(body={"value": {"sections": 1}}))).ok()

    async def _await_audit(self):
        (await self.sidecar.get("/v1/audit", run=self._live["r1"], wait=10)).ok()


_DELIVERY = ("putSubscription", "submitRun", Stage._deliver)
_STEPS = {
    "events": ("publish",),
    "subscriptions": ("putSubscription",),
    "deliveries": _DELIVERY,
    "dead letters": (*_DELIVERY, Stage._give_up),
    "leases": (Stage._acquire,),
    "once": (Stage._claim,),
    "budgets": ("putBudget", Stage._take),
    "runs": _DELIVERY,
    "artifacts": (Stage._upload,),
    "state": ("putSpace", Stage._write),
    "jobs": ("registerJob",),
    "schemas": ("putSchema",),
    "audit": ("publish", Stage._await_audit),
    "fleet": (*_DELIVERY, "ack"),
}

_HEADERS = ("Content-Type", "WWW-Authenticate", "Cache-Control", "X-Content-Type-Options", "Content-Security-Policy")
_VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z"  # a time
    r"|test[-_]\w+"  # a namespace
    r"|\b[0-9a-f]{16,}\b"  # an id, a token or a fence
    r"|(?<=cannot be reached: ).*"  # a client library's words
    r"|(?<=127\.0\.0\.1:)\d+"
)


def _steady(value):
    """Without what differs from one namespace or moment to the next."""
    if isinstance(value, dict):
        return {key: "..." if key == "retry_after" else _steady(item) for key, item in value.items()}
    if isinstance(value, list):
        return dict(enumerate(map(_steady, value))) | {"length": len(value)}
    return _VARYING.sub("...", without_guess(value if isinstance(value, str) else f"the value {value}"))


def outcome(reply):
    """What a client can rely on: all of a refusal, and the status and headers of a success."""
    seen = {"status": reply.status} | {name: reply.headers[name] for name in _HEADERS if name in reply.headers}
    seen["has Retry-After"] = "Retry-After" in reply.headers
    seen["Allow"] = dict.fromkeys(re.findall(r"\w+", reply.headers.get("Allow", "")), True)
    if reply.status >= 400:
        is_json = reply.body and "json" in reply.headers.get("Content-Type", "")
        seen["body"] = _steady(reply.json if is_json else reply.body.decode())
    return seen
