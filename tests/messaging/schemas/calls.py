from sidecar.messaging.schemas.service import SchemaService


def record(required=(), **properties):
    """An object's schema. A property is a type's name or a schema."""
    properties = {name: {"type": it} if isinstance(it, str) else it for name, it in properties.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


ORDER = record(["n"], n="integer")


async def put(sidecar, schema=ORDER, version="1.0.0", type="job.ready", **options):
    return await sidecar.put(f"/v1/schemas/{type}/{version}", schema, **options)


async def register(sidecar, *arguments, **options):
    return (await put(sidecar, *arguments, **options)).ok(201)


async def send(sidecar, data, type="job.ready", **attributes):
    """`data` is JSON text if it is bytes."""
    if isinstance(data, bytes):
        return await sidecar.post("/v1/events", b'{"type":"%s","data":%s}' % (type.encode(), data))
    return await sidecar.post("/v1/events", {"type": type, "data": data, **attributes})


async def refused(sidecar, data, **attributes):
    reply = await send(sidecar, data, **attributes)
    reply.problem(422, "schema_violation")
    return reply.json


async def stamps(sidecar):
    return [event.get("schemaversion") for event in await sidecar.events()]


def service(sidecar):
    return sidecar.daemon.services[SchemaService]


def deafen(sidecar):
    """Lose the other sidecars' signals about schemas, until the function that this returns is called."""
    handlers = sidecar.daemon.kernel.signals._handlers
    removed = handlers.pop("definition:schema")
    return lambda: handlers.update({"definition:schema": removed})
