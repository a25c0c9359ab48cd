import json

UNTOUCHED, UPGRADED = [(1, [])] * 2, [(2, ["counter"])] * 2


def count(sidecar):
    """Uses the feature, and tells how many events its hook has seen."""
    return sidecar.post("/v1/counter")


async def namespace(sidecar):
    return (await sidecar.get("/v1/namespace")).ok()


async def levels(fleet):
    """The format and the features, as Redis has them and as the log's label does."""
    async with fleet.redis_client() as redis, fleet.jetstream() as jetstream:
        format, features = await redis.hmget(fleet.key("meta"), "format", "features")
        label = json.loads((await jetstream.stream_info(fleet.namespace.stream("log"))).config.description)
    return [(int(format), (features or b"").decode().split()), (label["format"], label.get("features", []))]


async def assert_stays_closed(released):
    await released.until_closed("format")
    for call in (released.put("/v1/subscriptions/own"), released.post("/v1/once/k"), released.post("/v1/recovery")):
        (await call).problem(503)
