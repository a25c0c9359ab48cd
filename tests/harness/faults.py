"""Things that go wrong with servers, and what must hold all the same."""

import asyncio
import hashlib
import json
import os
import shutil
import signal
import time
from contextlib import contextmanager

import aiohttp
import psutil

from tests.harness.waiting import eventually

ANSWER_SECONDS = 3
_STEP_SECONDS = 0.05


async def start(server):
    """Off the event loop, which in-process sidecars need."""
    await asyncio.to_thread(server.start)


async def crash(server):
    server.kill()
    await start(server)


async def wipe(*servers):
    for server in servers:
        server.kill()
        shutil.rmtree(server.directory)
    for server in servers:
        await start(server)


async def back_up(server):
    """Restart the server, and return a copy of its data for `restore`."""
    server.kill()
    copy = shutil.copytree(server.directory, server.directory.with_suffix(".copy"))
    await start(server)
    return copy


async def restore(server, copy):
    server.kill()
    shutil.rmtree(server.directory)
    shutil.copytree(copy, server.directory)
    await start(server)


async def cut_power(fleet, copy, *sidecars):
    """Redis goes back to `copy`, and these processes die with it. Returns a new sidecar."""
    for sidecar in sidecars:
        sidecar.kill()
    await restore(fleet.redis, copy)
    return await fleet.start(tick=0.2)


@contextmanager
def frozen(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        os.waitpid(server.pid, os.WUNTRACED)  # on a busy machine, its other threads go on answering for a moment
    except ChildProcessError:  # a forked sidecar, which answers from its main thread alone
        while psutil.Process(server.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.001)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


async def flush_redis(fleet):
    async with fleet.redis_client() as redis:
        await redis.flushall()


async def configure_redis(fleet, name, value):
    async with fleet.redis_client() as redis:
        await redis.config_set(name, value)


async def stream_state(fleet, role="log"):
    async with fleet.jetstream() as jetstream:
        return (await jetstream.stream_info(fleet.namespace.stream(role))).state


async def reconfigure_stream(fleet, role, **changes):
    """Below what the settings allow."""
    name = fleet.namespace.stream(role)
    async with fleet.jetstream() as jetstream:
        config = (await jetstream._api_request(f"$JS.API.STREAM.INFO.{name}"))["config"]
        await jetstream._api_request(f"$JS.API.STREAM.UPDATE.{name}", json.dumps(config | changes).encode())


async def in_time(call):
    """Time is counted in short steps, so a stall of this process, which holds up its sidecars too, counts as one."""
    calling = asyncio.ensure_future(call)
    try:
        for _ in range(round(ANSWER_SECONDS / _STEP_SECONDS)):
            if (await asyncio.wait([calling], timeout=_STEP_SECONDS))[0]:
                return calling.result()
        raise AssertionError(f"no answer within {ANSWER_SECONDS} s")
    finally:
        calling.cancel()


async def unavailable(call):
    """Assert a prompt 503, and return its detail."""
    reply = await in_time(call)
    detail = reply.problem(503, "backend_unavailable")
    assert int(reply.headers["Retry-After"]) >= 1
    return detail


async def insist(call, despite=(503,), timeout=30):
    """Repeat `call()` as an agent should, until its outcome is known."""

    async def answered():
        try:
            reply = await call()
        except aiohttp.ClientError:
            return None
        return reply if reply.status not in despite else None

    return await eventually(answered, timeout)


async def back_in_service(*sidecars):
    """Unlike /readyz alone, this is not fooled by a sidecar that has yet to notice a restart."""
    for sidecar in sidecars:
        (await insist(lambda sidecar=sidecar: sidecar.get("/v1/subscriptions"))).ok()
        (await insist(lambda sidecar=sidecar: sidecar.get("/v1/events", after="now"))).ok()
        await sidecar.until_ready()


async def recover(sidecar, *others):
    """Returns the report."""
    await sidecar.until_closed("sidecar recover")
    report = (await insist(lambda: sidecar.post("/v1/recovery"))).ok()
    await back_in_service(sidecar, *others)
    return report


async def remaining(sidecar, name="work"):
    """Work off all that the subscription has, once it is not being back-filled. Returns the ids, sorted."""
    await sidecar.until_status(name, backfilling=False)
    return sorted(await sidecar.work_off(name))


async def logged(sidecar, **query):
    return [event["id"] for event in await sidecar.events(**query)]


async def until_audited(fleet, action, count=1):
    async def records():
        found = await fleet.audit(action)
        return found if len(found) >= count else None

    return await eventually(records, 20, interval=0.1)


async def until_flushed(fleet):
    """Wait until JetStream has all that Redis owes it: emits, audit records and copies."""
    async with fleet.redis_client() as redis:

        async def is_flushed():
            if await redis.hexists(fleet.key("meta"), "comparing"):
                return False
            return not await redis.exists(*map(fleet.key, ("outbox", "audit", "uncopied", "unburied")))

        await eventually(is_flushed, 30)


async def hold_back_the_trail(fleet, seconds):
    """Audit records wait in Redis for so long, as they do after a step back of its clock."""
    await until_flushed(fleet)
    await fleet.write("ZADD", fleet.key("timers"), int((await fleet.now() + seconds) * 1000), "audit\n")


async def assert_chain_is_whole(fleet):
    previous, seq, last_id = "0" * 64, 1, 0
    for block in await fleet.audit_blocks():
        first_line, *lines = block.splitlines()
        header = json.loads(first_line)
        assert (header["previous"], header["first_seq"], header["count"]) == (previous, seq, len(lines))
        assert header["last_id"] > last_id
        previous, seq, last_id = hashlib.sha256(block).hexdigest(), seq + len(lines), header["last_id"]
