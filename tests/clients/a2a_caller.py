"""Calls an agent with the official Python client, at its default timeouts, and reports what that saw."""

import asyncio
import json
import sys

import httpx
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.server.tasks.task_manager import append_artifact_to_task


def summary(task):
    output = "".join(get_artifact_text(it, "") for it in task.artifacts if it.name == "output")
    result = "".join(get_artifact_text(it, "") for it in task.artifacts if it.name == "result")
    return [types.TaskState.Name(task.status.state), get_message_text(task.status.message), output, result]


async def last_of(events):
    async for event in events:
        if event.HasField("task"):
            task = event.task
        elif event.HasField("artifact_update"):
            append_artifact_to_task(task, event.artifact_update)
        else:
            task.status.CopyFrom(event.status_update.status)
    return task


async def send(client, text, at_once=False, **ids):
    message = new_text_message(text, role=types.Role.ROLE_USER, **ids)
    configuration = types.SendMessageConfiguration(return_immediately=at_once)
    return await last_of(client.send_message(types.SendMessageRequest(message=message, configuration=configuration)))


async def error_of(call):
    try:
        await call
    except Exception as error:
        return type(error).__name__


async def main(url, token):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
        streaming = await create_client(url, ClientConfig(httpx_client=http))
        blocking = await create_client(url, ClientConfig(httpx_client=http, streaming=False))

        async def conversation():
            asked = await send(streaming, "ask")
            answered = await send(streaming, "red", task_id=asked.id, context_id=asked.context_id)
            got = await blocking.get_task(types.GetTaskRequest(id=asked.id))
            return [summary(asked), summary(answered), [get_message_text(it) for it in got.history]]

        async def resumed():
            task = await send(blocking, "slow", at_once=True)
            return summary(await last_of(streaming.subscribe(types.SubscribeToTaskRequest(id=task.id))))

        talk, subscribed, waited = await asyncio.gather(conversation(), resumed(), send(blocking, "slow"))
        doomed = await send(blocking, "endless", at_once=True)
        cancelled = await blocking.cancel_task(types.CancelTaskRequest(id=doomed.id))
        listed = await blocking.list_tasks(types.ListTasksRequest(context_id=waited.context_id))
        errors = [
            await error_of(blocking.get_task(types.GetTaskRequest(id="none"))),
            await error_of(blocking.cancel_task(types.CancelTaskRequest(id=waited.id))),
            await error_of(send(streaming, "more", task_id=waited.id)),
        ]
    report = {"conversation": talk, "subscribed": subscribed, "waited": summary(waited), "errors": errors}
    print(json.dumps(report | {"cancelled": summary(cancelled)[0], "listed": [summary(it)[0] for it in listed.tasks]}))


asyncio.run(main(*sys.argv[1:]))
