"""An agent's view of a sidecar: plain HTTP or its socket, with shorthands that assert success."""

import asyncio
import io
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
from yarl import URL

from tests.harness.sockets import Socket, can_carry
from tests.harness.waiting import eventually


def segment(name):
    return quote(name, safe="")


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def ok(self, *statuses):
        assert self.status in (statuses or (200, 201, 202)), (self.status, self.body)
        return self.json

    def problem(self, status, code=None):
        """Assert that this is a problem reply, and return its detail."""
        assert self.status == status, (self.status, self.body)
        assert self.headers["Content-Type"] == "application/problem+json"
        assert code in (None, self.json["code"]), self.body
        return self.json["detail"]


class Stream:
    def __init__(self, response):
        self.response = response

    async def next(self):
        """The next event's fields, with `data` parsed and `raw` as sent; None once the stream has ended."""
        fields = {}
        while line := await self.response.content.readline():
            name, _, value = line.decode().rstrip("\n").partition(": ")
            if name:
                fields[name] = value
            elif "data" in fields:
                return {**fields, "raw": fields["data"], "data": json.loads(fields["data"])}
            else:
                fields = {}
        return None

    async def next_id(self):
        """The next `id`, with or without an event."""
        while line := await self.response.content.readline():
            if line.startswith(b"id: "):
                return line[4:].decode().strip()
        return None


class Client:
    transport = "http"  # see the fixture of that name

    def __init__(self, url, connector=None, headers=None):
        self.url = url
        connector = connector or aiohttp.TCPConnector(limit=0)
        timeout = aiohttp.ClientTimeout(total=60)
        self.session = aiohttp.ClientSession(connector=connector, headers=headers, timeout=timeout, read_bufsize=2**21)
        self.socket = None
        self._opening = asyncio.Lock()

    async def _over_socket(self, method, url, data, headers):
        """None for what needs HTTP, and from a listener that has no socket."""
        async with self._opening:
            if self.socket is None or self.socket.reading.done():
                try:
                    self.socket = await Socket.open(self)
                except aiohttp.WSServerHandshakeError:
                    return None
        reply = Reply(*await self.socket.call(method, url.raw_path_qs, data, headers))
        return None if reply.status == 400 and b"needs an HTTP request of its own" in reply.body else reply

    def _url(self, path, query):
        url = URL(self.url + path, encoded=True)
        query = {name: str(value) for name, value in query.items() if value is not None}
        return url.update_query(query) if query else url

    async def call(self, method, path, body=None, headers=None, **query):
        """`body` is sent as it is if it is bytes, else as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        is_for_socket = self.transport == "socket" and method != "HEAD" and can_carry(path, data, headers)
        if is_for_socket and (reply := await self._over_socket(method, self._url(path, query), data, headers)):
            return reply
        payload = data if data is None or len(data) < 2**20 else io.BytesIO(data)
        async with self.session.request(method, self._url(path, query), data=payload, headers=headers) as response:
            return Reply(response.status, response.headers, await response.read())

    async def get(self, path, **options):
        return await self.call("GET", path, **options)

    async def post(self, path, body=None, **options):
        return await self.call("POST", path, body, **options)

    async def put(self, path, body=None, **options):
        return await self.call("PUT", path, body, **options)

    async def patch(self, path, body=None, **options):
        return await self.call("PATCH", path, body, **options)

    async def delete(self, path, **options):
        return await self.call("DELETE", path, **options)

    @asynccontextmanager
    async def stream(self, path, headers=None, **query):
        headers = {"Accept": "text/event-stream", **(headers or {})}
        response = await self.session.get(self._url(path, query), headers=headers)
        try:
            assert response.status == 200, await response.text()
            yield Stream(response)
        finally:
            response.close()

    async def is_ready(self):
        try:
            return (await self.get("/readyz")).status == 200
        except aiohttp.ClientError:
            return False

    async def until_ready(self, timeout=30):
        await eventually(self.is_ready, timeout)

    async def until_closed(self, mentioning="", timeout=30):
        """Wait for /readyz to fail with a reason that has this text, and return the reason."""

        async def reason():
            try:
                text = (await self.get("/readyz")).json.get("reason", "")
            except aiohttp.ClientError:
                return None
            return text if mentioning in text else None

        return await eventually(reason, timeout)

    async def publish(self, type="job.ready", **attributes):
        return (await self.post("/v1/events", {"type": type, **attributes})).ok(202)

    async def publish_many(self, count, type="job.ready", prefix="e", **attributes):
        """Events with the ids e0, e1 and so on. Returns those."""
        ids = [f"{prefix}{number}" for number in range(count)]
        for start in range(0, count, 500):
            batch = [{"type": type, "id": id, **attributes} for id in ids[start : start + 500]]
            (await self.post("/v1/events", batch)).ok(202)
        return ids

    async def events(self, **query):
        """The whole log, or the part that the query selects."""
        events, cursor = [], query.pop("after", None)
        while (page := (await self.get("/v1/events", after=cursor, limit=500, **query)).ok())["events"]:
            events, cursor = events + page["events"], page["cursor"]
        return events

    async def subscribe(self, name="work", types=("job.>",), **settings):
        return (await self.put(f"/v1/subscriptions/{segment(name)}", {"types": list(types), **settings})).ok()

    async def status(self, name="work"):
        return (await self.get(f"/v1/subscriptions/{segment(name)}")).ok()

    async def until_status(self, name="work", timeout=25, **expected):
        async def matches():
            reply = await self.get(f"/v1/subscriptions/{segment(name)}")
            return reply.status == 200 and expected.items() <= reply.json.items()

        await eventually(matches, timeout)

    async def next(self, name="work", **query):
        return (await self.post(f"/v1/subscriptions/{segment(name)}/next", **query)).ok()["deliveries"]

    async def take(self, name="work", wait=10):
        """Exactly one delivery."""
        (delivery,) = await self.next(name, wait=wait)
        return delivery

    async def settle(self, verb, delivery, body=None, **options):
        return await self.post(f"/v1/deliveries/{delivery['id']}/{verb}", body, **options)

    async def ack(self, delivery, **body):
        return (await self.settle("ack", delivery, body)).ok()

    async def nack(self, delivery, **body):
        return (await self.settle("nack", delivery, body)).ok()

    async def work_off(self, name="work"):
        """Take and ack until nothing is ready. Returns the events' ids in order of dispatch."""
        ids = []
        while deliveries := await self.next(name, max=500):
            (await self.post("/v1/acks", [{"id": delivery["id"]} for delivery in deliveries])).ok()
            ids += [delivery["event"]["id"] for delivery in deliveries]
        return ids

    async def dead(self, **query):
        return (await self.get("/v1/dead", **query)).ok()["dead"]
