"""The settings of `sidecar dev`, which the doctor takes too when it runs beside one."""

from pydantic import SecretStr

from sidecar.cli.local.folder import ServerUrls
from sidecar.core.settings import Settings


def dev_settings(settings: Settings, servers: ServerUrls) -> dict[str, object]:
    return {
        "agent": settings.agent or "dev",
        "nats_url": SecretStr(servers.nats_url),
        "redis_url": SecretStr(servers.redis_url),
        "durability": settings.durability or "journal",
    }
