"""/mcp"""

from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.operation import Operations, Requires, Tag
from sidecar.api.policy.rights import ANYONE

operations = Operations(Tag("mcp", "The fleet as tools for a model."), gate=Requires.NOTHING)


# Each tool runs an operation, whose right and gate then apply. MCP describes itself.
@operations("POST /mcp", "mcp", {}, needs=ANYONE, is_described=False)
async def mcp(assembly: Assembly, call: Call, body: bytes) -> Answer | Streamed:
    """Answer one MCP message."""
    from sidecar.work.mcp.server import answer  # most sidecars never need it

    return await answer(assembly, call, body)
