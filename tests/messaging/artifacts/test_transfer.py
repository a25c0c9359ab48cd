import asyncio
import random

import aiohttp
import pytest

from sidecar.messaging.artifacts import models
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import MIB, download, raw_upload, stream_of, subjects, until_empty, upload, uri_of

DATA = random.Random(1).randbytes(3 * MIB + 17)


async def in_pieces(data):
    for start in range(0, len(data), 100_000):
        yield data[start : start + 100_000]


async def post_without_length(sidecar, data):
    async with sidecar.session.post(sidecar.url + "/v1/artifacts", data=in_pieces(data)) as response:
        return response.status


@pytest.mark.parametrize("size", [0, 1, MIB, len(DATA)])
async def test_bytes_come_back_whole_from_another_sidecar(sidecar, other, size):
    link = await upload(sidecar, DATA[:size])

    assert (link["uri"], link["size"]) == (uri_of(DATA[:size]), size)
    assert await download(other, link) == DATA[:size]
    assert (await other.call("HEAD", link["url"])).headers["Content-Length"] == str(size)


async def test_the_same_bytes_at_the_same_moment_are_stored_once_as_an_object(fleet, sidecar, other):
    links = await asyncio.gather(*(upload(it, DATA) for it in (sidecar, other) * 3))

    assert len(await subjects(fleet)) == 2
    assert {await download(other, link) for link in links} == {DATA}
    async with fleet.jetstream() as jetstream:
        bucket = await jetstream.object_store(fleet.namespace.stream("artifacts"))
        assert (await bucket.get(uri_of(DATA).removeprefix("artifact://"))).data == DATA


async def test_a_repeated_idempotency_key_gets_the_first_answer(fleet, sidecar):
    replica, key = await fleet.start("first"), {"Idempotency-Key": "k"}

    assert await upload(sidecar, b"one", headers=key) == await upload(replica, DATA, headers=key)
    assert len(await subjects(fleet)) == 2


async def test_too_much_is_refused_at_once_or_as_soon_as_it_shows(fleet, sidecar, monkeypatch):
    async with raw_upload(sidecar, 1024 * MIB + 1) as (reader, _):
        assert b" 413 " in await reader.readline()
    monkeypatch.setattr(models, "LARGEST_BYTES", 2 * MIB)

    assert await post_without_length(sidecar, DATA) == 413
    assert await subjects(fleet) == {}


async def test_a_full_bucket_refuses_uploads_and_keeps_what_it_has(fleet):
    sidecar, other = [await fleet.start(artifact_max_bytes="2MiB") for _ in range(2)]
    link = await upload(sidecar, DATA[:MIB])

    assert "SIDECAR_ARTIFACT_MAX_BYTES" in (await sidecar.post("/v1/artifacts", DATA)).problem(507, "storage_full")
    assert await asyncio.gather(*(post_without_length(it, DATA) for it in (sidecar, other))) == [507, 507]
    assert len(await subjects(fleet)) == 2
    assert await download(other, link) == DATA[:MIB]
    await upload(await fleet.start(artifact_max_bytes="8MiB"), DATA)


async def test_a_caller_who_hangs_up_leaves_nothing(fleet, sidecar):
    async with raw_upload(sidecar, 9 * MIB, DATA):
        await eventually(lambda: subjects(fleet, ".C."))

    await until_empty(fleet)


async def test_a_killed_sidecars_upload_is_cleared_up_and_a_slow_one_is_not(fleet):
    survivor, doomed = await fleet.start(tick=0.1), await fleet.spawn(tick=0.1)

    async def has_chunks_of(count):
        return len(await subjects(fleet, ".C.")) == count

    async with raw_upload(survivor, len(DATA), DATA[:-1]) as (reader, writer), raw_upload(doomed, 9 * MIB, DATA):
        await eventually(lambda: has_chunks_of(2))
        doomed.kill()
        await eventually(lambda: has_chunks_of(1), interval=0.1)
        writer.write(DATA[-1:])
        assert b" 201 " in await reader.readline()

    await survivor.publish(artifacts=[uri_of(DATA)])


async def test_lost_chunks_are_a_410_until_the_bytes_are_uploaded_again(fleet, sidecar):
    link = await upload(sidecar, DATA)
    (chunks,) = await subjects(fleet, ".C.")
    async with fleet.jetstream() as jetstream:
        await jetstream.purge_stream(stream_of(fleet), subject=chunks, keep=3)

    (await sidecar.get(link["url"])).problem(410, "artifact_gone")
    await upload(sidecar, DATA)
    assert await download(sidecar, link) == DATA


@pytest.mark.parametrize("length", [16, 17])
async def test_a_damaged_download_never_looks_whole(fleet, sidecar, length):
    link = await upload(sidecar, DATA)
    (chunks,) = await subjects(fleet, ".C.")
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_msg(stream_of(fleet), (await jetstream.get_last_msg(stream_of(fleet), chunks)).seq)
        await jetstream.publish(chunks, bytes(length))

    with pytest.raises(aiohttp.ClientPayloadError):
        await sidecar.get(link["url"])


async def test_an_uploads_url_ends(fleet, sidecar):
    link = await upload(sidecar, b"x")
    await fleet.advance("14m")
    assert (await sidecar.get(link["url"])).body == b"x"

    await fleet.advance("1m")

    (await sidecar.get(link["url"])).problem(403, "forbidden")


async def test_a_url_needs_no_api_token_but_an_upload_does(fleet, sidecar):
    guarded = await fleet.start(api_token="secret")
    link, stranger = await upload(sidecar, b"x"), {"Authorization": "none"}

    assert (await guarded.get(link["url"], headers=stranger)).body == b"x"
    (await guarded.get(link["url"].partition("?")[0], headers=stranger)).problem(403)
    (await guarded.post("/v1/artifacts", b"x", headers=stranger)).problem(401)
