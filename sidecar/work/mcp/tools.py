"""Runs one call of a tool, as calls of operations through their pipeline."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import orjson
from msgspec import Raw, Struct
from multidict import CIMultiDict
from yarl import URL

from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call, Undo
from sidecar.api.params import REGION_HEADER, checked
from sidecar.api.policy.rights import TENANTS
from sidecar.core.errors import OUTAGES, InvalidRequest, SidecarError
from sidecar.core.formats.documents import NULL, Fields, check_size
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.names import check_name, digest, shown, unknown
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.dispatching import Dispatcher
from sidecar.messaging.queues.models import Subscription
from sidecar.messaging.schemas.service import SchemaService
from sidecar.work.mcp.agents import Agents
from sidecar.work.mcp.catalog import ASK_IN_TEXT, Tool
from sidecar.work.mcp.cutting import Reread, cut_to_fit, page_at
from sidecar.work.mcp.progress import Progress
from sidecar.work.mcp.protocol import LONGEST_WAIT, text_in

_TASK = "ask"  # the one task of an agent's run
_LAST_OUTPUT_SECONDS = 1.0  # a run's end may be known before the last of its output has been read
_BY_STATUS = {
    403: "No change to this call's form will help. Use what you are allowed, or tell the user which right is missing.",
    413: "Send less at once.",
    429: "Nothing was done. Wait a little, then repeat the call.",
    503: "The call may have taken effect. Repeat it in a few seconds, with the same id or idempotency_key, if any.",
    507: "The fleet's storage is full. Tell the user; an operator must make room.",
}


class Outcome(NamedTuple):
    document: bytes  # a JSON object
    is_error: bool = False
    undo: Undo | None = None


class _Task(Struct):
    result: Raw = NULL
    error: str | None = None
    last_error: str | None = None
    waiting_for: object = None
    artifacts: object = None


class _Run(Struct):
    id: str
    state: str
    error: str | None = None
    stalled: object = None
    capped: bool = False
    tenant: str | None = None
    tenant_capped: bool = False  # see `_with_tenants_cap`
    tasks: dict[str, _Task] = {}


class _Taken(Struct):
    deliveries: list[Fields]


_read_run = msgspec.json.Decoder(_Run).decode


def failure(error: SidecarError, tool: Tool) -> Outcome:
    advice = tool.advice.get(error.code) or _BY_STATUS.get(error.status)
    problem = orjson.dumps(error.problem() | ({"advice": advice} if advice else {}))
    return Outcome(problem, is_error=True)


class ToolCall:
    """Each fixed tool is the method of its name. What a method has not taken from the arguments is the body."""

    def __init__(
        self, assembly: Assembly, call: Call, arguments: Fields, longest_wait: float, progress: Progress | None
    ) -> None:
        self._assembly = assembly
        self._call = call
        self._arguments = dict(arguments)
        self._longest_wait = longest_wait
        self._progress = progress
        self._agents = Agents(assembly.services, call.caller)

    async def run(self, tool: Tool) -> Outcome:
        self._check_names(tool)
        method: Callable[[], Awaitable[Outcome]] = getattr(self, tool.name)
        return await method()

    async def ask(self, agent: Subscription) -> Outcome:
        """The agent's own tool, all of whose arguments are the task's data."""
        data = Raw(msgspec.json.encode(self._arguments))
        if agent.input_schema:
            await self._check_data(agent.input_schema, data, "The arguments do not fit this tool's input schema")
        else:
            self._check_names(ASK_IN_TEXT)
            self._text("text", is_required=True)
        return await self._ask(agent.name, data, self._longest_wait, self._call.idempotency_key)

    async def list_agents(self) -> Outcome:
        agents = [
            {
                "name": it.name,
                **{name: it.settings[name] for name in ("description", "input_schema") if name in it.settings},
            }
            for it in await self._agents.described()
        ]
        return self._paged(msgspec.json.encode({"agents": agents}), Reread("list_agents", {}))

    async def ask_agent(self) -> Outcome:
        to, wait, key = self._name("to"), self._wait(LONGEST_WAIT), self._name_if_given("idempotency_key")
        agent, data = await self._agents.require(to), self._arguments.get("data", NULL)
        if schema := agent.input_schema:
            complaint = f"'data' does not fit the input_schema of {shown(to)}"
            await self._check_data(schema, data, complaint, input_schema=orjson.Fragment(schema))
        return await self._ask(to, data, wait, key or self._call.idempotency_key)

    async def start_run(self) -> Outcome:
        wait = self._wait()
        return _whole_run(await self._after(await self._operation("submitRun", body=self._arguments), wait))

    async def get_run(self) -> Outcome:
        id, task, wait = self._name("id"), self._name_if_given("task"), self._wait()
        if wait:
            await self._wait_for(id, is_new=False, wait=wait, tasks="false")
        names = {"id": id, "task": task} if task else {"id": id}
        answer = await self._operation("getTask" if task else "getRun", names)
        return self._paged((answer if task else await self._with_tenants_cap(answer)).body, Reread("get_run", names))

    async def cancel_run(self) -> Outcome:
        id, wait = self._name("id"), self._wait()
        return _whole_run(await self._after(await self._operation("cancelRun", {"id": id}), wait))

    async def take_work(self) -> Outcome:
        name, id, wait = self._name("subscription"), self._name_if_given("id"), self._wait()
        if id:
            await self._operation("watchDelivery", {"id": id})  # for its right
            delivery = await self._assembly.services[Dispatcher].read_again(id)
            document = orjson.dumps({"deliveries": [delivery.view()]})
            return self._paged(document, Reread("take_work", {"subscription": name, "id": id}))
        if self._text("cursor"):
            raise InvalidRequest("'cursor' goes with the delivery's 'id'. Copy all arguments from `next`.")
        answer = await self._operation("takeDeliveries", {"name": name}, {"wait": wait, **self._query("ttl")})
        id = next((text_in(it, "id") for it in msgspec.json.decode(answer.body, type=_Taken).deliveries), None)
        return Outcome(cut_to_fit(answer.body, Reread("take_work", {"subscription": name, "id": id})), undo=answer.undo)

    async def finish_work(self) -> Outcome:
        return await self._write("ack", {"id": self._name("id")})

    async def fail_work(self) -> Outcome:
        return await self._write("nack", {"id": self._name("id")})

    async def publish_event(self) -> Outcome:
        return await self._write("publish", {})

    async def get_state(self) -> Outcome:
        names = {"space": self._name("space"), "key": self._name("key")}
        query = self._query("at", "max_staleness")
        return self._paged((await self._operation("getKey", names, query)).body, Reread("get_state", names | query))

    async def put_state(self) -> Outcome:
        names = {"space": self._name("space"), "key": self._name("key")}
        return await self._write("putKey", names, self._query("delivery"))

    async def acquire_lease(self) -> Outcome:
        self._arguments["wait"] = Raw(msgspec.json.encode(self._wait()))
        return await self._write("acquireLease", {"name": self._name("name")}, region=self._name_if_given("region"))

    async def release_lease(self) -> Outcome:
        return await self._write("releaseLease", {"name": self._name("name")}, region=self._name_if_given("region"))

    async def _ask(self, to: str, data: Raw, wait: float, key: str | None) -> Outcome:
        # Models choose keys such as "1", which would meet another agent's.
        id = key and f"ask-{digest(self._assembly.services[Kernel].agent, key)}"
        started = await self._operation("submitRun", body={"id": id, "tasks": {_TASK: {"to": to, "data": data}}})
        run = _read_run((await self._after(started, wait)).body)
        task, is_running = run.tasks[_TASK], run.state == "running"
        sometimes = {
            "error": not is_running and run.state != "done" and (task.error or run.error),
            "artifacts": task.artifacts,
            "last_error": task.last_error,
            "waiting_for": task.waiting_for,
            "stalled": run.stalled,
            "capped": run.capped,
            "tenant_capped": run.tenant_capped,
            "next": is_running and {"tool": "get_run", "arguments": {"id": run.id, "wait": LONGEST_WAIT}},
        }
        view = {"run": run.id, "state": run.state, "result": task.result}
        document = msgspec.json.encode(view | {name: it for name, it in sometimes.items() if it})
        reread = Reread("get_run", {"id": run.id, "task": _TASK})
        return Outcome(cut_to_fit(document, reread), is_error=run.state in ("failed", "cancelled"))

    async def _after(self, started: Answer, wait: float) -> Answer:
        """The run after the wait. If an outage cuts that short, as it was before, since the model needs its id."""
        run = _read_run(started.body)
        if wait and run.state == "running":
            with suppress(*OUTAGES):
                started = await self._wait_for(run.id, is_new=started.status == 201, wait=wait)
        return await self._with_tenants_cap(started)

    async def _with_tenants_cap(self, answer: Answer) -> Answer:
        """A run's view does not show that its tenant's cap holds it, and a model would wait on for days."""
        run = _read_run(answer.body)
        if run.state == "running" and run.tenant and self._call.caller.may(TENANTS(run.tenant)):
            with suppress(*OUTAGES):
                if orjson.loads((await self._operation("getTenant", {"name": run.tenant})).body)["capped"]:
                    return Answer(b'{"tenant_capped":true,' + answer.body.lstrip()[1:], answer.status)
        return answer

    async def _wait_for(self, id: str, is_new: bool, **query: object) -> Answer:
        async with self._progress.of_run(id, is_new) if self._progress else nullcontext() as following:
            answer = await self._operation("getRun", {"id": id}, query)
            if following and _read_run(answer.body).state != "running":
                await asyncio.wait([following], timeout=_LAST_OUTPUT_SECONDS)
            return answer

    async def _write(
        self, id: str, names: Mapping[str, str], query: Mapping[str, object] = {}, region: str | None = None
    ) -> Outcome:
        answer = await self._operation(id, names, query, self._arguments, region)
        return Outcome(answer.body, undo=answer.undo)

    async def _operation(
        self,
        id: str,
        names: Mapping[str, str] = {},
        query: Mapping[str, object] = {},
        body: object = None,
        region: str | None = None,
    ) -> Answer:
        endpoint = next(it for it in self._assembly.endpoints if it.operation.id == id)
        operation, outer = endpoint.operation, self._call
        path = operation.path.format(**{name: quote(text, safe="") for name, text in names.items()})
        url = URL(path, encoded=True).with_query({name: str(it) for name, it in query.items()})
        headers = CIMultiDict({"Idempotency-Key": key} if (key := outer.idempotency_key) else {})
        headers.update({REGION_HEADER: region} if region else {})
        call = Call(outer.caller, operation.method, url, names, headers, partial(_encoded, body), outer.traceparent)
        answer = await endpoint.run(call)
        assert isinstance(answer, Answer)
        return answer

    def _paged(self, document: bytes, reread: Reread) -> Outcome:
        cursor = self._text("cursor")
        return Outcome(page_at(document, cursor, reread) if cursor else cut_to_fit(document, reread))

    async def _check_data(self, schema: bytes, data: Raw, complaint: str, **fields: object) -> None:
        check_size(len(data), "The task's data")
        if because := await self._assembly.services[SchemaService].objection(schema, bytes(data)):
            raise InvalidRequest(f"{complaint}{because} Mend that and call again; nothing was started.", **fields)

    def _check_names(self, tool: Tool) -> None:
        for name in self._arguments:
            if name not in tool.arguments and not tool.takes_others:
                raise InvalidRequest(unknown("argument", name, tool.arguments))
        for name in tool.required:
            if name not in self._arguments:
                raise InvalidRequest(f"The argument '{name}' is missing. {tool.arguments[name]['description']}")

    def _take(self, name: str) -> Any:
        try:
            return msgspec.json.decode(self._arguments.pop(name, NULL))
        except msgspec.DecodeError:
            raise InvalidRequest(f"'{name}': has a number that is out of range.") from None

    def _text(self, name: str, is_required: bool = False) -> str:
        """Empty if it is absent or null, which is how models leave out what is optional."""
        value = self._take(name)
        if not (isinstance(value, str) or (value is None and not is_required)):
            raise InvalidRequest(f"'{name}': must be text, not {shown(value)}.")
        return value or ""

    def _name(self, name: str) -> str:
        return checked(f"'{name}'", check_name, self._text(name, is_required=True))

    def _name_if_given(self, name: str) -> str | None:
        return checked(f"'{name}'", check_name, text) if (text := self._text(name)) else None

    def _query(self, *names: str) -> dict[str, object]:
        return {name: value for name in names if (value := self._take(name)) is not None}

    def _wait(self, default: float = 0) -> float:
        given = self._take("wait")
        return min(default if given is None else checked("'wait'", parse_duration, given), self._longest_wait)


def _whole_run(answer: Answer) -> Outcome:
    return Outcome(cut_to_fit(answer.body, Reread("get_run", {"id": _read_run(answer.body).id})))


async def _encoded(body: object) -> bytes:
    return b"" if body is None else msgspec.json.encode(body)
