"""Somebody else's agent, on the official A2A SDK. It knows nothing of the sidecar. Usage: outside_agent.py PORT"""

import os
import sys

import uvicorn
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette
from starlette.responses import Response


class Reviewer(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        # The task's own data comes first, and then the run's input and the results of the tasks that it needs.
        rules, run = get_data_parts(context.message.parts)
        words = run["results"]["draft"].split()
        await task.add_artifact([new_data_part({"words": len(words), "fits": len(words) <= rules["most_words"]})])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def serve(executor, port, token):
    card = AgentCard(
        name="reviewer",
        description="Says whether a draft is short enough.",
        version="1",
        supported_interfaces=[
            AgentInterface(url=f"http://127.0.0.1:{port}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["application/json", "text/plain"],
        default_output_modes=["application/json"],
    )
    handler = DefaultRequestHandler(agent_executor=executor, task_store=InMemoryTaskStore(), agent_card=card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])

    async def guarded(scope, receive, send):
        is_known = (b"authorization", f"Bearer {token}".encode()) in scope["headers"]
        await (app if is_known else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, lifespan="off", access_log=False)


if __name__ == "__main__":
    serve(Reviewer(), int(sys.argv[1]), os.environ["REVIEWER_TOKEN"])
