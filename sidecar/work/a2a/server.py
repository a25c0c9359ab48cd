"""Answers A2A's callers: the card and the JSON-RPC methods."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web
from msgspec import Raw

from sidecar.api.call import Answer, Call
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core import timing
from sidecar.core.errors import (
    BackendUnavailable,
    Forbidden,
    InvalidRequest,
    NotFound,
    ScriptFailed,
    SidecarError,
    TooLarge,
)
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.formats.names import digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.queues.models import BacklogFull
from sidecar.messaging.queues.service import Queues
from sidecar.work.a2a.card import card_of
from sidecar.work.a2a.chunks import Chunker
from sidecar.work.a2a.clients import Caller
from sidecar.work.a2a.protocol import (
    Code,
    Json,
    Listing,
    OneTask,
    Request,
    RpcError,
    State,
    no_push,
    read_params,
    read_sending,
    reply_to,
)
from sidecar.work.a2a.streaming import TaskStream
from sidecar.work.a2a.tasks import Task, Tasks
from sidecar.work.output.service import OutputService
from sidecar.work.runs.service import RunService

log = logging.getLogger(__name__)

_CARD_SECONDS = 60
_JSON = {"Content-Type": "application/json"}
_PUSH_METHODS = ("TaskPushNotificationConfig", "TaskPushNotificationConfigs")
_METHODS = "SendMessage, SendStreamingMessage, GetTask, ListTasks, CancelTask and SubscribeToTask"
_UNAVAILABLE = "The agent cannot do this just now. Repeat the request; a message with the same id is the same task."


@contextmanager
def _for_outsiders() -> Iterator[None]:
    """The sidecar's own errors name its backends, agents and policy, so an outsider gets only their kind."""
    try:
        yield
    except (InvalidRequest, TooLarge) as error:
        raise RpcError(Code.INVALID_PARAMS, error.detail) from None
    except NotFound:
        raise RpcError(Code.TASK_NOT_FOUND, "The task is no longer kept.") from None
    except BacklogFull:
        raise
    except Forbidden:
        raise Forbidden("The policy of this server does not allow that.") from None
    except SidecarError as error:
        if not isinstance(error, BackendUnavailable | ScriptFailed):
            log.warning("an A2A call was refused", extra={"reason": error.detail})
        raise BackendUnavailable(_UNAVAILABLE) from None


class Server:
    def __init__(
        self,
        kernel: Kernel,
        settings: Settings,
        enforcer: Enforcer,
        queues: Queues,
        runs: RunService,
        output: OutputService,
    ) -> None:
        self._kernel = kernel
        self._public_url = settings.public_url
        self._definitions = queues.subscriptions.definitions
        self._output = output
        self._tasks = Tasks(kernel, enforcer, runs, queues.backlog_limit, settings.tick)

    async def _description_of(self, name: str) -> str:
        """From this sidecar's copy, so that a stranger's guess costs Redis nothing."""
        if name not in self._definitions.by_name:
            with _for_outsiders():
                await self._kernel.gate.require_redis()  # or else the copy may be missing
                if self._definitions.version is None:
                    await self._definitions.reload()
        subscription = self._definitions.by_name.get(name)
        if subscription and subscription.settings.get("a2a"):
            return str(subscription.settings["description"])
        with _for_outsiders():
            await self._kernel.gate.require_redis()  # so that an outage tells no stranger which names exist
        raise NotFound(f"There is no agent {shown(name)}.")

    async def card(self, request: web.Request, name: str) -> Answer:
        base = self._public_url or f"{request.scheme}://{request.host.encode(errors='replace').decode()}"
        url = f"{base.rstrip('/')}/a2a/{quote(name, safe='')}"
        body = msgspec.json.encode(card_of(name, await self._description_of(name), url))
        tag = digest(body.decode())
        headers = {**_JSON, "ETag": f'"{tag}"', "Cache-Control": f"max-age={_CARD_SECONDS}"}
        is_known = any(it.value == tag for it in request.if_none_match or ())
        return Answer(b"", 304, headers) if is_known else Answer(body, 200, headers)

    async def answer(self, caller: Caller, call: Call, http: web.Request) -> Answer | web.StreamResponse:
        await self._description_of(caller.agent)
        body, request_id = await call.read_body(), NULL
        try:
            with _for_outsiders():
                request = Request.read(body)
                request_id = request.id
                result = await self._dispatch(caller, call, http, request)
        except RpcError as error:
            return Answer(error.reply_to(request_id))
        return Answer(reply_to(request_id, result)) if isinstance(result, dict) else result

    async def _dispatch(
        self, caller: Caller, call: Call, http: web.Request, request: Request
    ) -> Json | web.StreamResponse:
        tasks, params = self._tasks, request.params
        method = request.method(call.headers.get("A2A-Version") or call.url.query.get("A2A-Version", ""))
        if method in ("SendMessage", "SendStreamingMessage"):
            sending = read_sending(params)
            task, is_new = await tasks.send(caller, sending, call.traceparent)
            history_length = sending.configuration.history_length
            if method == "SendStreamingMessage":
                return await self._stream(http, request.id, caller, task, history_length, is_new)
            if sending.configuration.return_immediately:
                return {"task": await self._view(task, history_length)}
            return await _kept_alive(http, request.id, self._settled(caller, task, history_length))
        if method == "ListTasks":
            return await self._list(caller, read_params(Listing, params))
        if method in ("GetTask", "CancelTask", "SubscribeToTask"):
            wanted = read_params(OneTask, params)
            task = await (tasks.cancel if method == "CancelTask" else tasks.get)(caller, str(wanted.id))
            if method != "SubscribeToTask":
                return await self._view(task, wanted.history_length)
            if task.has_ended:
                raise RpcError(Code.UNSUPPORTED_OPERATION, "The task has ended. GetTask has its result.")
            return await self._stream(http, request.id, caller, task, wanted.history_length, is_new=False)
        if method.endswith(_PUSH_METHODS):
            raise no_push()
        if method == "GetExtendedAgentCard":
            raise RpcError(Code.UNSUPPORTED_OPERATION, "This agent has no extended card.")
        raise RpcError(Code.METHOD_NOT_FOUND, f"There is no method {shown(method)}; there are {_METHODS}.")

    async def _view(self, task: Task, history_length: int | None) -> Json:
        """A result stands alone, since the output has often said the same."""
        if result := await self._tasks.result(task):
            return await self._tasks.view(task, history_length, [result])
        async with self._output.open(task.run.id, created=task.run.created) as feed:
            return await self._tasks.view(task, history_length, await Chunker().so_far(feed))

    async def _settled(self, caller: Caller, task: Task, history_length: int | None) -> Json:
        with _for_outsiders():
            return {"task": await self._view(await self._tasks.until_settled(caller, task.run.id), history_length)}

    async def _list(self, caller: Caller, listing: Listing) -> Json:
        page, size = await self._tasks.page(caller, listing), 0
        views: list[Raw] = []
        for task in page.tasks:
            result = listing.include_artifacts and await self._tasks.result(task)
            view = await self._tasks.view(task, listing.history_length, [result] if result else [])
            views.append(Raw(msgspec.json.encode(view)))
            if (size := size + len(views[-1])) >= PAGE_BYTES // 4:
                break
        token = page.token_after(len(views))
        return {"tasks": views, "nextPageToken": token, "pageSize": listing.page_size, "totalSize": page.total}

    async def _stream(
        self, http: web.Request, request_id: Raw, caller: Caller, task: Task, history_length: int | None, is_new: bool
    ) -> web.StreamResponse:
        stream = TaskStream(self._kernel, self._tasks, http, request_id)
        async with stream.events:
            try:
                with _for_outsiders():
                    if task.has_ended and not is_new:
                        await stream.send({"task": await self._view(task, history_length)})
                    else:
                        # However quick its worker was, a new task is streamed from its beginning.
                        first = Task(task.run, State.SUBMITTED, task.run.created_at) if is_new else task
                        async with self._output.open(task.run.id, created=task.run.created) as feed:
                            await stream.follow(caller, first, feed, history_length, is_new)
            except (RpcError, SidecarError) as error:
                await stream.events.send(_as_rpc_error(error).reply_to(request_id))
        return stream.events.response


def _as_rpc_error(error: RpcError | SidecarError) -> RpcError:
    """For a reply whose status has been sent."""
    return error if isinstance(error, RpcError) else RpcError(Code.INTERNAL_ERROR, error.detail)


async def _kept_alive(http: web.Request, request_id: Raw, work: Coroutine[Any, Any, Json]) -> web.StreamResponse:
    """Sends spaces ahead of the JSON, since the Python SDK's client gives up after 5 s without a byte."""
    response, working = web.StreamResponse(headers={**_JSON, "X-Accel-Buffering": "no"}), asyncio.create_task(work)
    try:
        await response.prepare(http)
        while not (await asyncio.wait([working], timeout=timing.A2A_KEEP_ALIVE_SECONDS))[0]:
            await response.write(b" ")
        await response.write(reply_to(request_id, working.result()))
    except (RpcError, SidecarError) as error:
        await response.write(_as_rpc_error(error).reply_to(request_id))
    finally:
        working.cancel()
    return response
