"""Is this Redis fit to hold a namespace?"""

import asyncio
import re
import time
from typing import Any

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisClusterException, RedisError, ResponseError

from sidecar.cli.doctor.findings import Findings
from sidecar.core.logins import Login
from sidecar.core.nats.sizes import describe_size
from sidecar.core.redis.servers import open_connection

_PATIENCE_SECONDS = 5
_SKEW_SECONDS = 1
_FAR_SECONDS = 0.01
_SILENT_SECONDS = 2  # a replica reports every second


async def check_redis(login: Login, key: str, least_replicas: int) -> Findings:
    found = Findings("Redis")
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            connection = (await open_connection(login, key)).connection
            try:
                await _check_info(found, connection, least_replicas)
                if least_replicas:
                    await _check_wait(found, connection)
                await _check_clock(found, connection)
            finally:
                await connection.disconnect(nowait=True)
    except (RedisError, RedisClusterException, OSError, TimeoutError, TypeError, ValueError) as error:
        says = f"It cannot be reached: {str(error).rstrip('.') or 'no answer'}."
        found.error(says, "Check SIDECAR_REDIS_URL, the login and the network.")
    return found


async def _ask(connection: AbstractConnection, *command: str) -> Any:
    await connection.send_command(*command)
    return await connection.read_response()


async def _check_info(found: Findings, connection: AbstractConnection, least_replicas: int) -> None:
    try:
        lines = (await _ask(connection, "INFO")).decode(errors="replace").splitlines()
    except ResponseError:
        found.warning("This user may not run INFO, so little can be checked.", "Grant it +info.")
        return
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    product = "Valkey" if "valkey_version" in info else "Redis"
    found.version(product, info.get(f"{product.lower()}_version", "0"), (7, 0))

    if (policy := info.get("maxmemory_policy")) == "noeviction":
        found.ok("It never evicts keys.")
    else:
        found.error(f"It may evict keys ({policy}), which would lose work.", "Set maxmemory-policy to noeviction.")
    _check_persistence(found, info)
    _check_replicas(found, info, least_replicas)
    used, limit = int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))
    if limit:
        found.room("Its memory", used, limit, "Raise maxmemory, or work off backlogs and drop dead letters.")
    else:
        says = f"It uses {describe_size(used)} and has no maxmemory"
        says += ", so when full it is killed rather than refuse new work."
        found.warning(says, "Set maxmemory to about half of its memory, which leaves room for rewriting its AOF.")


def _check_persistence(found: Findings, info: dict[str, str]) -> None:
    failed = [
        name
        for name in ("aof_last_write", "aof_last_bgrewrite", "rdb_last_bgsave")
        if info.get(f"{name}_status") == "err"
    ]
    if failed:
        found.error(f"It cannot write to its disk ({', '.join(failed)}).", "Free some space; its log has the cause.")
    elif info.get("aof_enabled") == "1":
        found.ok("It keeps an append-only file.")
    else:
        says = "It has no append-only file, so a restart loses runs, state and all since its last snapshot."
        found.may_lose_writes(says, "Set appendonly to yes, with appendfsync everysec.")


def _check_replicas(found: Findings, info: dict[str, str], least: int) -> None:
    lags = (re.search(r"state=online.*lag=(\d+)", value) for name, value in info.items() if name.startswith("slave"))
    online = sum(int(lag[1]) <= _SILENT_SECONDS for lag in lags if lag)
    if info.get("role") != "master":
        found.error("It is a replica.", "Name the primary in SIDECAR_REDIS_URL, or use redis+sentinel://.")
    elif online < least:
        says = f"It has {online} of the {least} replicas that each write must reach."
        found.error(says, "Bring the replicas back, or lower SIDECAR_REDIS_MIN_REPLICAS.")
    elif not online:
        found.warning(
            "It has no replica, so nothing is dispatched while it is down.", "See docs/guides/availability.md."
        )
    elif not least:
        found.may_lose_writes(
            "A failover can lose its last writes.", "Set SIDECAR_REDIS_MIN_REPLICAS=1 to wait for a replica."
        )
    elif online == least:
        says = f"Each write waits for all of its {online} replicas, so dispatch stops when any server is lost."
        found.warning(says, "Add a replica.")
    else:
        found.ok(f"Each write waits for {least} of its {online} replicas.")


async def _check_wait(found: Findings, connection: AbstractConnection) -> None:
    try:
        await _ask(connection, "WAIT", "0", "1")
    except ResponseError as error:
        says = f"It refuses WAIT, which SIDECAR_REDIS_MIN_REPLICAS needs: {str(error).rstrip('.')}."
        found.error(says, "Name the primary, and grant the user +wait.")


async def _check_clock(found: Findings, connection: AbstractConnection) -> None:
    samples = []
    for _ in range(5):
        before = time.time()
        seconds, microseconds = map(int, await _ask(connection, "TIME"))
        after = time.time()
        samples.append((after - before, seconds + microseconds / 1e6 - (before + after) / 2))
    round_trip, skew = min(samples)
    if abs(skew) > _SKEW_SECONDS + round_trip:
        says = f"Its clock is {abs(skew):.1f} s {'ahead of' if skew > 0 else 'behind'} this machine's."
        found.warning(
            f"{says} Sidecars go by Redis's, so an agent here will misjudge the times that it is told.",
            "Run NTP on both.",
        )
    else:
        found.ok("Its clock agrees with this machine's.")
    if round_trip > _FAR_SECONDS:
        says = f"A round trip takes {round_trip * 1000:.0f} ms, and a handoff makes three."
        found.warning(says, "Run busy agents in the region of their namespace.")
