"""sidecar mcp"""

import sys

import click

from sidecar.cli.client import Client
from sidecar.cli.mcp_relay import Relay
from sidecar.cli.options import url_option


@click.command("mcp")
@url_option
def command(url: str | None) -> None:
    """Serve the fleet as MCP tools over stdio.

    This is for an MCP client to start. It passes each message to a running sidecar's /mcp, with SIDECAR_API_TOKEN, so
    that sidecar's policy applies. A call outlasts a restart of the sidecar, and takes effect once.

    \b
    Examples:
      sidecar mcp --url unix:/run/sidecar/api.sock
      echo '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' | sidecar mcp
    """
    Relay(Client.find(url), sys.stdout.buffer).run(sys.stdin.buffer)
