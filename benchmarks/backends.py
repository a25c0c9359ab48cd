"""What Redis and NATS have served, by their own counters. Relays would not keep up with a large fleet."""

import json
import time
from collections import Counter

import redis

from benchmarks.lab import Lab
from benchmarks.probes import call
from benchmarks.processes import cpu_seconds
from sidecar.cli.local.ports import HOST, free_port
from sidecar.core.namespace import Namespace

REDIS, TO_NATS, FROM_NATS = "Redis requests", "messages to NATS", "messages from NATS"
REDIS_KIB, REDIS_CPU, NATS_CPU = "KiB to Redis", "Redis CPU ms", "NATS CPU ms"
APPENDS, JOURNAL_BYTES = "journal appends", "journal bytes"

_EXPIRE = """
local page = redis.call("SCAN", ARGV[1], "MATCH", "*:delivery:*", "COUNT", 5000)
for _, key in ipairs(page[2]) do
  local left = redis.call("TTL", key)
  if left >= 0 and left <= 15 * 60 then redis.call("DEL", key) end
end
return page[1]
"""
# For Redis to shrink its tables.
_SHRINK_SECONDS = 1


class Backends:
    def __init__(self, lab: Lab) -> None:
        """Restarts NATS with its monitoring port, so it must come before any sidecar."""
        self._lab = lab
        self._port = free_port()
        lab.nats.stop()
        lab.nats.options = [f'http: "{HOST}:{self._port}"']
        lab.nats.start()

    def totals(self) -> Counter[str]:
        return Counter(self.of_redis() | self.of_nats())

    def since(self, before: Counter[str]) -> Counter[str]:
        totals = self.totals()
        totals.subtract(before)
        return totals

    def of_redis(self) -> dict[str, int]:
        with redis.Redis.from_url(self._lab.redis.url) as client:
            info = client.info("all")
        # Once connected, a sidecar sends nothing but scripts. Other commands' counts include the calls inside those.
        scripts = sum(info.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("evalsha", "eval"))
        cpu = info["used_cpu_sys"] + info["used_cpu_user"]
        return {REDIS: scripts, REDIS_KIB: info["total_net_input_bytes"] // 1024, REDIS_CPU: round(cpu * 1000)}

    def of_journal(self, namespace: str = "default") -> dict[str, int]:
        """How many messages its stream has ever had, and the bytes that it has now. Zeros without a journal."""
        accounts = json.loads(call(self._port, "GET", "/jsz?streams=true")[1])["account_details"]
        streams = {it["name"]: it["state"] for account in accounts for it in account.get("stream_detail", [])}
        state = streams.get(Namespace(namespace).stream("journal"), {"last_seq": 0, "bytes": 0})
        return {APPENDS: state["last_seq"], JOURNAL_BYTES: state["bytes"]}

    def redis_bytes(self) -> int:
        with redis.Redis.from_url(self._lab.redis.url) as client:
            return int(client.info("memory")["used_memory"])

    def redis_data_bytes(self) -> int:
        """Without the buffers of its clients and of its append-only file."""
        with redis.Redis.from_url(self._lab.redis.url) as client:
            info = client.info("memory")
        return int(info["used_memory"] - info["mem_clients_normal"] - info["mem_not_counted_for_evict"])

    def expire_receipts(self) -> None:
        """Remove the keys that would expire within the 15 minutes for which a repeated call gets the same answer."""
        with redis.Redis.from_url(self._lab.redis.url) as client:
            cursor = None
            while cursor != b"0":
                cursor = client.eval(_EXPIRE, 0, cursor or 0)
        time.sleep(_SHRINK_SECONDS)

    def of_nats(self) -> dict[str, int]:
        connections = json.loads(call(self._port, "GET", "/connz?state=all&limit=100000")[1])["connections"]
        return {
            TO_NATS: sum(it["in_msgs"] for it in connections),
            FROM_NATS: sum(it["out_msgs"] for it in connections),
            NATS_CPU: round(cpu_seconds(self._lab.nats.pid) * 1000),
        }
