from tests.harness.waiting import eventually
from tests.work.state.calls import put

MIB = 2**20


async def namespace(sidecar):
    return (await sidecar.get("/v1/namespace")).ok()


def change(sidecar, durability):
    return sidecar.put("/v1/namespace/durability", {"durability": durability})


async def until_namespace(sidecar, holds):
    async def view():
        reply = await sidecar.get("/v1/namespace")
        return reply.json if reply.status == 200 and holds(reply.json) else None

    return await eventually(view, 30)


async def until_journalled(sidecar):
    return await until_namespace(sidecar, lambda it: it["durability"] == "journal")


async def outgrow_the_least_journal(sidecar):
    """A journal of 16 MiB takes 4.8 MiB of live data."""
    for number in range(14):
        await put(sidecar, f"key-{number}", "x" * 250_000)
        await put(sidecar, f"other-{number}", "y" * 250_000)


async def fill_the_least_journal(sidecar):
    for number in range(100):
        reply = await sidecar.put(f"/v1/state/s/key-{number}", {"value": "x" * 250_000})
        if reply.status == 507:
            break
        await sidecar.daemon.kernel.snapshots.tend()  # writes that outrun a snapshot leave no room for the next
    return await until_namespace(sidecar, lambda it: it["journal"]["full"])
