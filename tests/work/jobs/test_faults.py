import asyncio
import json
import random
from collections import Counter

from sidecar.cli.local.servers import free_port
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.ops.metrics.scraping import scrape
from tests.work.jobs.calls import SECRET, all_read, announced, ended, hook, job, providers, register, start


async def test_a_webhook_is_stored_while_redis_is_down_and_refused_while_nats_is(own_fleet, provider):
    sidecar = await start(own_fleet, provider)
    await register(sidecar)
    await faults.until_flushed(own_fleet)
    own_fleet.redis.kill()
    (await hook(sidecar, ended("j"))).ok(202)
    await faults.start(own_fleet.redis)
    await faults.back_in_service(sidecar)
    assert (await job(sidecar, wait=20))["via"] == "webhook"

    own_fleet.nats.kill()
    await faults.unavailable(hook(sidecar, ended("k")))


async def test_an_ingress_alone_needs_no_redis_and_others_read_what_it_stored(fleet, provider):
    only_openai = json.dumps({"openai": {"kind": "openai", "base_url": provider.url}})
    await fleet.start(providers=only_openai, tick=0.2)
    ops, hooks = free_port(), free_port()
    listeners = {"listen": "off", "ops_listen": ops, "ingress_listen": hooks}
    farm = {"kind": "generic", "webhook_secret": SECRET, "succeeded": ["done"]}
    ingress = await fleet.spawn(ready=False, redis_url="", providers=json.dumps({"farm": farm}), **listeners)
    ingress.url, ingress.ingress = f"http://127.0.0.1:{ops}", f"http://127.0.0.1:{hooks}"
    await ingress.until_ready()
    (await ingress.get("/startupz")).ok()
    (await hook(ingress, {"id": "j", "status": "done"}, "farm")).ok(202)
    ingress.kill()
    await faults.until_audited(fleet, "delivery.acked")

    late = await fleet.start(providers=json.dumps({"farm": farm}))
    assert (await register(late, provider="farm"))["outcome"] == "succeeded"
    assert [line for line in ingress.logs() if line["level"] != "info"] == []


async def test_an_end_that_redis_loses_is_found_again_and_announced_once(own_fleet, provider):
    sidecar = await start(own_fleet, provider)
    await register(sidecar)
    await all_read(sidecar)
    copy = await faults.back_up(own_fleet.redis)
    await faults.back_in_service(sidecar)
    await hook(sidecar, ended("j"))
    await announced(sidecar)

    await faults.restore(own_fleet.redis, copy)
    await faults.back_in_service(sidecar)
    assert (await job(sidecar, wait=20))["outcome"] == "succeeded"
    await faults.until_flushed(own_fleet)
    assert len(await announced(sidecar)) == 1


async def test_an_event_that_was_parked_when_redis_was_lost_is_dispatched_again(own_fleet, provider):
    sidecar = await start(own_fleet, provider)
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    await sidecar.ack(await sidecar.take(), job={"provider": "openai", "id": "j"})
    await faults.until_flushed(own_fleet)
    await faults.flush_redis(own_fleet)
    await sidecar.get("/v1/subscriptions")
    await faults.recover(sidecar)
    assert await faults.remaining(sidecar) == ["e"]


async def test_every_job_ends_once_through_lost_doubled_and_early_webhooks_and_a_kill(fleet, provider):
    chance, ids = random.Random(6), [f"j{number}" for number in range(120)]
    provider.usual = {"status": "completed"}
    budgets = json.dumps({"quota": {"limits": {"requests": {"rate": 1000, "per": 1}}}})
    changes = {"openai": {"budget": "quota"}}
    doomed = await fleet.spawn(providers=providers(provider, **changes), budgets=budgets)
    provider.answering.clear()
    await register(doomed, "held", sla=0)
    await eventually(lambda: provider.seen)
    sidecars = [await start(fleet, provider, changes) for _ in range(2)]
    doomed.kill()
    provider.answering.set()
    await fleet.advance("25s")  # the time that the dead sidecar had for its poll

    async def later(pause, step, *arguments, **fields):
        await asyncio.sleep(pause)
        await step(*arguments, **fields)

    steps = [later(chance.random(), register, chance.choice(sidecars), id, sla=chance.random() / 2) for id in ids]
    for id in ids:
        steps += [later(chance.random(), hook, chance.choice(sidecars), ended(id)) for _ in range(chance.randrange(3))]
    await asyncio.gather(*steps)

    await announced(sidecars[0], len(ids) + 1)
    await all_read(sidecars[0])
    await faults.until_flushed(fleet)
    events = await announced(sidecars[0])
    assert Counter(event["data"]["id"] for event in events) == Counter([*ids, "held"])
    assert {event["data"]["via"] for event in events} == {"webhook", "poll"}


async def test_webhooks_that_fill_the_log_leave_room_for_acks_and_their_own_events(fleet, provider):
    sidecar = await start(fleet, provider, log_max_bytes="1MiB")
    await sidecar.subscribe()
    await sidecar.publish()
    stored = 0
    while (reply := await hook(sidecar, {"type": "note", "text": "x" * 9000})).status == 202:
        stored += 1
        await all_read(sidecar)
    reply.problem(507, "storage_full")
    await sidecar.ack(await sidecar.take(), emit=[{"type": "job.next", "data": "x" * 20_000}])
    await announced(sidecar, stored, "sidecar.webhook.*")


async def test_a_sender_that_hangs_up_is_no_fault(sidecar):
    _, writer = await asyncio.open_connection(*sidecar.daemon.ingress_address)
    writer.write(b"POST /hooks/openai HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
    await sidecar.get("/livez")
    writer.close()

    async def is_counted():
        return (await scrape(sidecar)).value("webhooks_total", result="invalid_request")

    await eventually(is_counted)
