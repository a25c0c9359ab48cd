"""/a2a, on the public listener. The protocol describes these routes, and the OpenAPI document does not."""

from typing import Annotated

from aiohttp import web

from sidecar.api.call import Call
from sidecar.api.operation import Listener, Operations, Requires, Tag
from sidecar.api.params import a_name
from sidecar.api.policy.rights import PUBLIC
from sidecar.work.a2a.adapters import Adapters
from sidecar.work.a2a.clients import Clients

AgentName = Annotated[str, a_name("The subscription.", "writer")]

# A caller proves itself to the handler, which also holds each message to the policy's `tasks`.
operations = Operations(
    Tag("a2a", "Subscriptions as A2A agents."),
    gate=Requires.NOTHING,
    listeners=[Listener.PUBLIC],
    before_use=True,
    is_described=False,
)


@operations("GET /a2a/{name}/.well-known/agent-card.json", "getAgentCard", {}, needs=PUBLIC)
async def card(adapters: Adapters, request: web.Request, name: AgentName) -> object:
    """Show an agent's card."""
    return await adapters.server.card(request, name)


@operations("POST /a2a/{name}", "callAgent", {}, needs=PUBLIC)
async def rpc(adapters: Adapters, clients: Clients, call: Call, request: web.Request, name: AgentName) -> object:
    """Call one of A2A's JSON-RPC methods."""
    caller = clients.admit(request.headers.get("Authorization", ""), name)
    return await adapters.server.answer(caller, call, request)
