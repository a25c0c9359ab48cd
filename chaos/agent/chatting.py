"""A handler that makes priced calls side by side."""

import asyncio
import re
from typing import Any

from chaos import workload
from chaos.api import Api

AT_ONCE = 3


async def chat(api: Api, delivery: dict[str, Any]) -> bool:
    """Whether all were answered. If not, a cap is reached or busy, or the delivery is lost."""
    path, run = f"/v1/deliveries/{delivery['id']}", delivery.get("home", delivery["event"])["run"]

    async def call(number: int) -> bool:
        body = {"model": workload.MODEL, "max_tokens": workload.ESTIMATE, "user": run, "seed": number}
        reply = await api.call(
            "chat",
            f"{path}/proxy/{workload.PRICED_PROVIDER}/v1/chat/completions",
            body | {"stream": number % 2 == 1},
            args={"run": run},
            keep=lambda reply: re.findall(r"chat-\w+", str(reply))[0],
            headers={"Content-Type": "application/json", "Sidecar-Wait": "1"},
        )
        return reply.ok

    if all(await asyncio.gather(*map(call, range(AT_ONCE)))):
        return True
    await api.call("nack", f"{path}/nack", {"forget": "none"}, args={"fence": delivery["fence"]})
    return False
