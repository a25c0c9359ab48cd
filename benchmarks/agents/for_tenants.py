"""The producer of `over_http`, with a tenant on each event."""

from benchmarks.agents.over_http import Client, HttpSender
from benchmarks.agents.sender import Sender

TENANTS = 100


class _TenantSender(HttpSender):
    def event(self, number: int) -> dict[str, object]:
        return super().event(number) | {"tenant": f"tenant-{number % TENANTS}"}


async def connect(url: str) -> Sender:
    return _TenantSender(Client(url))
