"""An A2A caller in plain HTTP."""

import itertools
import json
from contextlib import asynccontextmanager

from tests.harness.client import Stream, segment

CLIENTS = {
    "ada": {"token": "token-of-ada", "tenant": "acme", "subscriptions": ["work", "team.*"]},
    "bob": {"token": "token-of-bob", "subscriptions": ["work"]},
}
_numbers = itertools.count()


async def serve(fleet, agent="first", **settings):
    sidecar = await fleet.start_public(agent, **{"a2a_clients": json.dumps(CLIENTS), "public_rate": 5000, **settings})
    await offer(sidecar)
    return sidecar


async def offer(sidecar, name="work", **settings):
    await sidecar.subscribe(name, (), description="Writes.", a2a=True, **settings)


async def say(sidecar, delivery, **item):
    (await sidecar.settle("output", delivery, item)).ok(202)


def message(text="Hello.", **fields):
    return {"messageId": f"m{next(_numbers)}", "role": "ROLE_USER", "parts": [{"text": text}], **fields}


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


class Caller:
    def __init__(self, public, name="ada", agent="work"):
        self.public = public
        self.path = f"/a2a/{segment(agent)}"
        self.headers = {"Authorization": f"Bearer token-of-{name}", "A2A-Version": "1.0"}

    async def post(self, body, **headers):
        return await self.public.post(self.path, body, headers=self.headers | headers)

    async def reply(self, method, **params):
        return await self.post({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})

    async def call(self, method, **params):
        reply = (await self.reply(method, **params)).ok(200)
        assert reply.keys() == {"jsonrpc", "id", "result"}, reply
        return reply["result"]

    async def error(self, method, **params):
        return (await self.reply(method, **params)).ok(200)["error"]

    async def begin(self, sent=None):
        sending = {"message": sent or message(), "configuration": {"returnImmediately": True}}
        return (await self.call("SendMessage", **sending))["task"]

    async def get(self, task, **params):
        return await self.call("GetTask", id=task["id"], **params)

    async def ids(self, **params):
        return [task["id"] for task in (await self.call("ListTasks", **params))["tasks"]]

    @asynccontextmanager
    async def stream(self, method, **params):
        body = {"jsonrpc": "2.0", "id": "s", "method": method, "params": params}
        async with self.public.session.post(self.public.url + self.path, json=body, headers=self.headers) as response:
            assert response.content_type == "text/event-stream", await response.text()
            yield Follower(Stream(response))


class Follower:
    """Keeps a task up to date by its stream, as the protocol says to."""

    def __init__(self, stream):
        self.stream = stream
        self.task = self.error = None
        self.states = []
        self.artifacts = {}

    @property
    def text(self):
        outputs = (parts for name, parts in self.artifacts.items() if name != "result")
        return "".join(part.get("text", "") for parts in outputs for part in parts)

    async def until(self, condition=None):
        """Without a condition, until the stream ends."""
        while not (condition and condition(self)):
            event = await self.stream.next()
            if event is None:
                assert not condition, vars(self)
                break
            assert event["data"]["id"] == "s"
            self.error = event["data"].get("error")
            if not self.error:
                self._apply(event["data"]["result"])
        return self

    def _apply(self, result):
        ((kind, it),) = result.items()
        assert (kind == "task") == (self.task is None)
        if kind == "task":
            self.task = it
            self.artifacts = {each["artifactId"]: each["parts"] for each in it.get("artifacts", ())}
        else:
            assert (it["taskId"], it["contextId"]) == (self.task["id"], self.task["contextId"])
        if kind == "artifactUpdate":
            name = it["artifact"]["artifactId"]
            self.artifacts[name] = (self.artifacts[name] if it["append"] else []) + it["artifact"]["parts"]
        else:
            self.task["status"] = it["status"]
            self.states.append(state(it))
