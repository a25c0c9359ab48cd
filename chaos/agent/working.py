"""Takes deliveries by long poll, socket, stream and callback, and settles them."""

import asyncio
import hashlib
import random
from datetime import datetime
from typing import Any

from aiohttp import web

from chaos import workload
from chaos.agent.chatting import chat
from chaos.agent.flows import Flow
from chaos.api import Api, Reply
from sidecar.cli.local.ports import HOST

Delivery = dict[str, Any]
Tie = tuple[str, float] | None
NACKED, DROPPED, EXTENDED, ACKED_TWICE = 0.01, 0.001, 0.01, 0.05
BURIED = 0.3  # of the nacks in `emitting`
AT_ONCE = {"tasks": 2, "flows": 2, "chores": 4, "spenders": 1, "speakers": 2, "lone": 1}


class Worker:
    def __init__(self, api: Api, chance: random.Random, region: str) -> None:
        self._region = region
        self._api = api
        self._chance = chance

    async def poll(self, subscription: str) -> None:
        path = f"/v1/subscriptions/{subscription}/next?wait=1.5&max={AT_ONCE.get(subscription, 50)}"
        while True:
            reply: Reply | None = await self._api.call("next", path, keep=lambda _: None)
            while reply and reply.body.get("deliveries"):
                reply = await self._work(reply.body["deliveries"], "socket" if reply.tie else "poll", reply.tie)
            await asyncio.sleep(0.05)  # lets a batch gather

    async def stream(self, subscription: str) -> None:
        while True:
            async for messages in self._api.stream(f"/v1/subscriptions/{subscription}/stream?max=4"):
                await self._work([message.data for message in messages if message.event == "delivery"], "stream")
                await asyncio.sleep(0.1)

    async def retry_dead_letters(self) -> None:
        """All agents race for each, and still its event must be completed once."""
        while True:
            for letter in (await self._api.get("/v1/dead"))["dead"]:
                if letter["error"] == workload.GIVEN_UP:
                    await self._api.call("retry", f"/v1/dead/{letter['id']}/retry", args={"id": letter["id"]})
            await asyncio.sleep(1)

    async def take_callbacks(self, port: int) -> None:
        app = web.Application()
        app.router.add_post("/", self._answer_callback)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        # All agents share the port, as replicas behind one address would.
        await web.TCPSite(runner, HOST, port, reuse_port=True).start()

    async def _answer_callback(self, request: web.Request) -> web.Response:
        try:
            delivery = await request.json()
        except ConnectionError:
            return web.Response(status=503)
        self._note([delivery], "callback")
        # Nobody tells an agent what became of this ack, so it stays unknown.
        self._api.recorder.begin("ack", {"fences": [delivery["fence"]]})
        return web.json_response({"ack": ack_body(delivery, self._region)})

    def _note(self, deliveries: list[Delivery], way: str, tie: Tie = None) -> None:
        if deliveries:
            self._api.recorder.note(
                "delivered", way=way, tie=tie, items=[_summary(delivery) for delivery in deliveries]
            )

    async def _work(self, deliveries: list[Delivery], way: str, tie: Tie = None) -> Reply | None:
        """Returns the last ack's reply, which may have the next delivery."""
        self._note(deliveries, way, tie)
        done = []
        for delivery in deliveries:
            for artifact in delivery.get("artifacts", ()):
                args = {"uri": artifact["uri"]}
                await self._api.call("download", artifact["url"], method="GET", args=args, keep=_digest)
            path, args = f"/v1/deliveries/{delivery['id']}", {"fence": delivery["fence"]}
            if self._chance.random() < EXTENDED:
                await self._api.call("extend", f"{path}/extend", args=args)
            if delivery["subscription"] == "flows" and not await Flow(self._api, self._chance, delivery).follow():
                continue
            if delivery["subscription"] == "spenders" and not await chat(self._api, delivery):
                continue
            if delivery["subscription"] == "speakers" and not await self._speak(delivery):
                continue
            luck = self._chance.random()
            if luck < NACKED:
                buries = delivery["subscription"] == "emitting" and luck < NACKED * BURIED
                body = {"outcome": "dead", "error": workload.GIVEN_UP} if buries else {"forget": "none"}
                await self._api.call("nack", f"{path}/nack", body, args=args)
            elif luck > NACKED + DROPPED:
                done.append(delivery)
        if self._chance.random() < ACKED_TWICE:
            await self._ack(done)
        return await self._ack(done, "?next=0.5" if done and done[0]["subscription"] == "lone" else "")

    async def _speak(self, delivery: Delivery) -> bool:
        """Whether it may be acked. Every dispatch has the same key, so a reset must free that."""
        path, fence = f"/v1/deliveries/{delivery['id']}", delivery["fence"]
        for word, key in ((f"{fence}.loose", None), (f"{fence}.keyed", "last")):
            body = {"text": f"{word} ", "key": key}
            if not (await self._api.call("say", f"{path}/output", body, args={"word": word})).ok:
                return False
        if (delivery["event"]["task"], delivery["attempt"]) != (workload.TALK_TASKS[0], 1):
            return True
        await self._api.call("nack", f"{path}/nack", args={"fence": fence})
        return False

    async def _ack(self, deliveries: list[Delivery], query: str = "") -> Reply | None:
        while len(deliveries) > 1:
            body = [{"id": delivery["id"], **ack_body(delivery, self._region)} for delivery in deliveries]
            args = {"fences": [delivery["fence"] for delivery in deliveries]}
            reply = await self._api.call("ack", "/v1/acks", body, args=args, keep=_statuses)
            answers = zip(deliveries, reply.body["acks"], strict=True)
            if deliveries := [delivery for delivery, answer in answers if answer["status"] >= 500]:
                await asyncio.sleep(0.2)
        for delivery in deliveries:
            path, args = f"/v1/deliveries/{delivery['id']}/ack{query}", {"fences": [delivery["fence"]]}
            return await self._api.call("ack", path, ack_body(delivery, self._region), args=args, keep=lambda _: [200])
        return None


def ack_body(delivery: Delivery, region: str) -> dict[str, Any]:
    """Every effect names the attempt's fence, so that the checks can tell whose it is."""
    subscription, event, fence = delivery["subscription"], delivery["event"], delivery["fence"]
    if (subscription, event.get("task")) == ("chores", "answer"):
        signal = {"type": "chaos.plain", "id": f"{event['subject']}.late", "subject": event["subject"]}
        return {"result": fence, "emit": [signal]}
    if "task" in event:
        return {"result": fence} | ({"tasks": workload.ADDED_TASKS} if event["task"] == "plan" else {})
    if subscription == "parking":
        return {"job": workload.job(event["id"])}
    if subscription == "sent":
        return {"state": [{"space": workload.COUNTERS, "key": "acks", "incr": {region: 1}}]}
    if subscription not in workload.WITH_EFFECTS:
        return {}
    number = event["data"]
    # Dedup would hide a second completion's emit under the default id, so half have one of their own.
    emit = {"type": "chaos.result", "data": fence} | ({"id": f"by-{fence}"} if number % 2 else {})
    return {"emit": [emit], "state": [{"space": workload.SPACE, "key": str(number // 32), "incr": {str(fence): 1}}]}


def _summary(delivery: Delivery) -> dict[str, Any]:
    event = delivery["event"]
    summary = {
        "subscription": delivery["subscription"],
        "event": event["id"],
        "sequence": int(event["sequence"]),
        "fence": delivery["fence"],
        "subject": event.get("subject"),
        "expires_at": datetime.fromisoformat(delivery["expires_at"]).timestamp(),
    }
    if "notbefore" in event:
        summary["notbefore"] = datetime.fromisoformat(event["notbefore"]).timestamp()
    if "steps" in delivery:
        summary["steps"] = workload.endings(delivery["steps"])
    if "task" in event:
        summary |= {"run": event["run"], "task": event["task"], "results": delivery["results"]}
    if "home" in delivery:
        summary["home_run"] = delivery["home"]["run"]
    if delivery["subscription"] == "chores":
        summary["undoes"] = event.get("data")  # only an undo has data: the id of its saga
    if delivery["subscription"] == workload.ANSWERERS:
        summary["subject"] = event["data"]["text"]
    return summary


def _statuses(reply: dict[str, Any]) -> list[int]:
    return [answer["status"] for answer in reply["acks"]]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
