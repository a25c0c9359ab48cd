"""Answers an MCP message that has come over Streamable HTTP."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Raw

from sidecar import __version__
from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.http.sse import EventStream
from sidecar.api.params import checked
from sidecar.core.errors import SidecarError
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.names import advice, shown
from sidecar.core.formats.traceparents import is_traceparent
from sidecar.work.mcp import catalog, protocol
from sidecar.work.mcp.agents import Agents
from sidecar.work.mcp.progress import Progress
from sidecar.work.mcp.protocol import LONGEST_WAIT, Message, RpcError, object_in, text_in
from sidecar.work.mcp.tools import Outcome, ToolCall, failure

log = logging.getLogger(__name__)

AGENTS_IN_A_PAGE = 200

_SERVER = {"name": "agent-sidecar", "version": __version__}
_ABOUT = {"capabilities": {"tools": {}}, "instructions": catalog.INSTRUCTIONS}
# Agents come and go, and the list depends on the policy.
_NO_CACHE = {"ttlMs": 0, "cacheScope": "private"}
_WAIT_FOR_RUNS = ("ask_agent", "start_run", "get_run")
_NEW_ERA_STATUS = {protocol.UNKNOWN_METHOD: 404, protocol.INTERNAL_ERROR: 200}

Json = dict[str, object]
Run = Callable[[ToolCall], Awaitable[Outcome]]


async def answer(assembly: Assembly, call: Call, body: bytes) -> Answer | Streamed:
    try:
        message = protocol.read_message(body)
    except RpcError as error:
        return Answer(error.reply_to(error.id), 400)
    if message.id is None:
        return Answer(b"", 202, {})
    request = _Request(assembly, call, message)
    try:
        return await request.answer()
    except RpcError as error:
        return Answer(error.reply_to(message.id), _NEW_ERA_STATUS.get(error.code, 400) if request.is_new_era else 200)
    except SidecarError as error:  # outside a tool, where no model would read it
        return Answer(RpcError(protocol.INTERNAL_ERROR, error.detail, error.problem()).reply_to(message.id))


class _Request:
    def __init__(self, assembly: Assembly, call: Call, message: Message) -> None:
        self.is_new_era = message.is_new_era(call.headers)
        self._assembly = assembly
        self._call = call
        self._message = message
        self._agents = Agents(assembly.services, call.caller)

    async def answer(self) -> Answer | Streamed:
        message = self._message
        if self.is_new_era:
            message.check_new_era(self._call.headers)
        match message.method, self.is_new_era:
            case "tools/call", _:
                return await self._call_tool()
            case "tools/list", _:
                result = await self._list_tools() | (_NO_CACHE if self.is_new_era else {})
            case "server/discover", True:
                result = {"supportedVersions": protocol.NEW_REVISIONS, **_ABOUT, **_NO_CACHE}
            case "initialize", False:
                wanted = text_in(message.params, "protocolVersion")
                revision = wanted if wanted in protocol.OLD_REVISIONS else protocol.OLD_REVISIONS[0]
                result = {"protocolVersion": revision, "serverInfo": _SERVER, **_ABOUT}
            case "ping", False:
                result = {}
            case _:
                detail = f"There is no method {shown(message.method)} in this revision; this server has only tools."
                raise RpcError(protocol.UNKNOWN_METHOD, detail)
        return Answer(self._reply(result))

    def _reply(self, result: Json) -> bytes:
        if self.is_new_era:
            result = {"resultType": "complete", **result, "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER}}
        return self._message.reply(result)

    def _fixed_tools(self) -> list[catalog.Tool]:
        may = self._call.caller.may
        return [it for it in catalog.TOOLS.values() if not it.shown_with or any(map(may, it.shown_with))]

    async def _list_tools(self) -> Json:
        """The fixed tools and then the agents'. A cursor is the last tool of its page."""
        params = self._message.params
        cursor = text_in(params, "cursor") or ""
        if params.get("cursor") not in (None, Raw(b"null"), Raw(b'""')) and not cursor.startswith(catalog.ASK_PREFIX):
            raise RpcError(protocol.INVALID_PARAMS, "'cursor' is not the `nextCursor` of an earlier page.")
        after = cursor.removeprefix(catalog.ASK_PREFIX)
        agents = [it for it in await self._agents.described() if catalog.is_a_tool(it) and it.name > after]
        tools = [] if cursor else [it.view() for it in self._fixed_tools()]
        tools += map(catalog.agent_tool_view, agents[:AGENTS_IN_A_PAGE])
        return {"tools": tools} | ({"nextCursor": tools[-1]["name"]} if agents[AGENTS_IN_A_PAGE:] else {})

    async def _call_tool(self) -> Answer | Streamed:
        message, call = self._message, self._call
        name, arguments = text_in(message.params, "name"), object_in(message.params, "arguments")
        if name is None:
            raise RpcError(protocol.INVALID_PARAMS, "'name' must be a tool's name, as text.")
        if (traceparent := text_in(message.meta, "traceparent")) and is_traceparent(traceparent):
            call.traceparent = traceparent
        # A tool that the policy hides still runs, so that the pipeline refuses it and audits that.
        tool = catalog.TOOLS.get(name, catalog.ASK_IN_TEXT)
        try:
            run = partial(ToolCall.run, tool=tool) if name in catalog.TOOLS else await self._agents_tool(name)
            longest = checked("The Sidecar-Wait header", parse_duration, call.headers.get("Sidecar-Wait", "1h"))
        except SidecarError as error:
            return self._tool_answer(failure(error, tool))

        async def finish(progress: Progress | None) -> Answer:
            try:
                outcome = await run(ToolCall(self._assembly, call, arguments, min(longest, LONGEST_WAIT), progress))
            except SidecarError as error:
                outcome = failure(error, tool)
            except Exception:  # a stream has begun by now, and must still end with a reply
                log.exception("tool failed", extra={"tool": name})
                outcome = failure(SidecarError(), tool)
            return self._tool_answer(outcome)

        # What grants something is never streamed, since only a plain reply is given back if it cannot be written.
        token = message.progress_token
        if not (token and call.wants_stream and (name in _WAIT_FOR_RUNS or name not in catalog.TOOLS)):
            return await finish(None)

        async def serve(stream: EventStream) -> None:
            async with stream:
                await stream.send((await finish(Progress(self._assembly.services, stream, token))).body)

        return Streamed(serve)

    async def _agents_tool(self, name: str) -> Run:
        agent = await self._agents.find(agent_name) if (agent_name := catalog.agent_in(name)) else None
        if agent and catalog.is_a_tool(agent):
            return partial(ToolCall.ask, agent=agent)
        known = [it.name for it in self._fixed_tools()]
        known += [catalog.ASK_PREFIX + it.name for it in await self._agents.described() if catalog.is_a_tool(it)]
        raise RpcError(protocol.INVALID_PARAMS, f"There is no tool {shown(name)}{advice(name, known)}.")

    def _tool_answer(self, outcome: Outcome) -> Answer:
        document = outcome.document.strip()
        content = [{"type": "text", "text": document.decode()}]
        result = {"content": content, "structuredContent": Raw(document), "isError": outcome.is_error}
        return Answer(self._reply(result), undo=outcome.undo)
