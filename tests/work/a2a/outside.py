"""An outside A2A agent whose tasks the test moves. Like many, it takes a repeated message for a new one."""

import asyncio

from aiohttp import web

from tests.harness.waiting import eventually

TOKEN = "token-for-outside"


class Outside:
    def __init__(self):
        self.tasks = {}
        self.calls = []
        self.endpoint = None
        self.modes = []
        self.replies = {}  # by method, in place of the usual one
        self.may_answer = asyncio.Event()  # a message, once its task has begun
        self.may_answer.set()

    async def __aenter__(self):
        app = web.Application()
        app.add_routes([web.get("/agent/.well-known/agent-card.json", self._card), web.post("/rpc", self._rpc)])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.callback = {"url": f"{self.origin}/agent/", "protocol": "a2a", "token": TOKEN}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def task(self, number):
        return await eventually(lambda: self.tasks.get(f"t{number}"))

    async def move(self, number, state, *artifacts, says=None):
        task = await self.task(number)
        said = {"message": {"messageId": says, "parts": [{"text": says}]}} if says else {}
        task["status"] = {"state": f"TASK_STATE_{state}", **said}
        task["artifacts"] = [{"parts": parts} for parts in artifacts]

    async def until_cancelled(self, number):
        task = await self.task(number)
        await eventually(lambda: task["status"]["state"] == "TASK_STATE_CANCELED")

    async def _card(self, _):
        interface = {"url": self.endpoint or f"{self.origin}/rpc", "protocolBinding": "JSONRPC"}
        interface |= {"protocolVersion": "1.0", "tenant": "theirs"}
        return web.json_response({"supportedInterfaces": [interface], "defaultInputModes": self.modes})

    async def _rpc(self, request):
        body = await request.json()
        method, params = body["method"], body["params"]
        assert (request.headers["Authorization"], request.headers["A2A-Version"]) == (f"Bearer {TOKEN}", "1.0")
        assert params["tenant"] == "theirs"
        self.calls.append(method)
        if method in self.replies:
            return self.replies[method]()
        if method == "SendMessage":
            message = params["message"]
            id = message.get("taskId", f"t{len(self.tasks)}")
            task = self.tasks.setdefault(id, {"id": id, "history": []})
            task.update(status={"state": "TASK_STATE_WORKING"}, history=[*task["history"], message])
            await self.may_answer.wait()
            result = {"task": task}
        elif method == "ListTasks":
            result = {"tasks": list(self.tasks.values())}
        elif not (result := self.tasks.get(params["id"])):
            return web.json_response({"error": {"code": -32001, "message": "No such task."}})
        elif method == "CancelTask":
            result["status"] = {"state": "TASK_STATE_CANCELED"}
        return web.json_response({"jsonrpc": "2.0", "id": body["id"], "result": result})
