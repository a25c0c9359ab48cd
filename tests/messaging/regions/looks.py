from tests.harness.waiting import eventually


async def ids(sidecar, types="research.>"):
    return [event["id"] for event in await sidecar.events(types=types)]


async def until_status(world, region, peer, check, timeout=20):
    async def matches():
        status = (await world.status(region)).get(peer)
        return status if status and check(status) else None

    return await eventually(matches, timeout, interval=0.05)


async def until_problem(world, region, peer, text):
    return await until_status(world, region, peer, lambda it: text in (it["problem"] or ""))
