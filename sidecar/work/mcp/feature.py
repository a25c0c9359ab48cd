from sidecar.api.feature import Feature, Parts
from sidecar.work.mcp import api


def build() -> Parts:
    return Parts()


MCP = Feature("mcp", build, [api.operations])
