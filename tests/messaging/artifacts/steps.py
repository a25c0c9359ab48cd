import asyncio
import hashlib
from contextlib import asynccontextmanager

import nats.js.errors
from yarl import URL

from tests.harness.waiting import eventually

MIB = 1024 * 1024
QUICK = {"tick": 0.1, "artifact_retention": 1}


def uri_of(data):
    return "artifact://" + hashlib.sha256(data).hexdigest()


def stream_of(fleet):
    return "OBJ_" + fleet.namespace.stream("artifacts")


async def upload(sidecar, data, **options):
    return (await sidecar.post("/v1/artifacts", data, **options)).ok(201)


async def download(sidecar, link):
    reply = await sidecar.get(link["url"])
    assert reply.status == 200, reply.body
    return reply.body


async def subjects(fleet, containing=""):
    """How many messages the bucket has under each subject."""
    async with fleet.jetstream() as jetstream:
        try:
            state = (await jetstream.stream_info(stream_of(fleet), subjects_filter=">")).state
        except nats.js.errors.NotFoundError:
            return {}
    return {subject: count for subject, count in (state.subjects or {}).items() if containing in subject}


async def until_empty(fleet):
    async def is_empty():
        return not await subjects(fleet)

    await eventually(is_empty, 30, interval=0.1)


async def until_removed(sidecar, link):
    async def is_gone():
        return (await sidecar.get(link["url"])).status == 410

    await eventually(is_gone, 30, interval=0.1)


async def outlast_retention(sidecar):
    """Return once sweeps have passed over everything that is older than this call."""
    for bait in (b"bait", b"more bait"):
        await until_removed(sidecar, await upload(sidecar, bait))


@asynccontextmanager
async def raw_upload(sidecar, length, sent=b""):
    """An upload that announces `length` bytes and has sent only some. The end of the block hangs up."""
    url = URL(sidecar.url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(b"POST /v1/artifacts HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (length, sent))
    try:
        yield reader, writer
    finally:
        writer.transport.abort()
