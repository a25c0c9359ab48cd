import asyncio


async def kill(sidecar, errors, name="work", prefix="e"):
    """Publish an event for each error, and give it up with that. The subscription takes the type of its own name."""
    events = [{"type": name, "id": f"{prefix}{n}", "subject": f"doc/{prefix}{n}"} for n in range(len(errors))]
    for start in range(0, len(events), 500):
        (await sidecar.post("/v1/events", events[start : start + 500])).ok(202)
        deliveries = await sidecar.next(name, max=500)
        pairs = zip(deliveries, errors[start : start + 500], strict=True)
        await asyncio.gather(*(sidecar.nack(it, outcome="dead", error=error) for it, error in pairs))


async def troubled_subscriptions(sidecar):
    """One for each trouble but `unattended`, and `calm`. Their names are in the opposite order of their troubles."""
    settings = {
        "calm": {},
        "u-held": {"max_in_flight": 1},
        "v-paused": {},
        "w-dead": {},
        "y-breaker": {"breaker": {"failures": 1, "cooldown": "10m"}},
        "z-full": {"max_backlog": 3},
    }
    for name, own in settings.items():
        await sidecar.subscribe(name, [name], **own)
    for name, count in {"u-held": 2, "y-breaker": 2, "z-full": 3}.items():
        await sidecar.publish_many(count, name, prefix=name)
    await sidecar.take("u-held")
    (await sidecar.post("/v1/subscriptions/v-paused/pause")).ok()
    await kill(sidecar, ["No."], "w-dead")
    await sidecar.nack(await sidecar.take("y-breaker"))
