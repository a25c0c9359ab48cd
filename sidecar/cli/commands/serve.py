"""sidecar serve"""

import click


@click.command("serve")
def command() -> None:
    """Run the sidecar beside an agent, on your NATS and Redis.

    It starts before its backends are up and waits for them. On SIGTERM it dispatches nothing new, lets the agent
    settle what it holds, and exits. Settings come from the environment, and from the TOML file in SIDECAR_CONFIG:

    \b
      SIDECAR_AGENT           the agent's name; its replicas share it (required)
      SIDECAR_NATS_URL        such as nats://localhost:4222 (required)
      SIDECAR_REDIS_URL       such as redis://localhost:6379 (required)
      SIDECAR_NAMESPACE       who sees whom (default: default)
      SIDECAR_LISTEN          the API's address, or off (default: 127.0.0.1:7400)
      SIDECAR_SOCKET          a Unix socket for the same API
      SIDECAR_OPS_LISTEN      an address for the probes alone
      SIDECAR_INGRESS_LISTEN  an address for providers' webhooks
      SIDECAR_PUBLIC_LISTEN   an address for links to output, and for A2A
      SIDECAR_API_TOKEN       a bearer token; needed to listen beyond loopback

    docs/reference/settings.md has the rest.

    \b
    Example:
      SIDECAR_AGENT=writer SIDECAR_NATS_URL=nats://localhost:4222 \\
        SIDECAR_REDIS_URL=redis://localhost:6379 sidecar serve
    """
    # Imported late, so that --help is quick.
    import sidecar.cli.lean_aiohttp  # noqa: F401 (before anything imports aiohttp)
    from sidecar.cli.hosting import one_line_errors, read_settings, run_daemon
    from sidecar.daemon import Daemon

    with one_line_errors():
        run_daemon(Daemon(read_settings()))
