"""Large bodies in JetStream, which Redis only refers to."""

import random

import pytest

from sidecar.core.errors import StorageFull
from sidecar.core.log.blobs import BlobMissing, size_of


@pytest.mark.parametrize("size", [0, 1, 512 * 1024, 512 * 1024 + 1, 3_000_000])
async def test_a_blob_comes_back_whole_at_another_sidecar(sidecar, other, size):
    data, writer = random.Random(size).randbytes(size), sidecar.daemon.kernel.blobs.writer()
    for start in range(0, size, 70_001):
        await writer.write(data[start : start + 70_001])
    ref = await writer.close()
    assert (await other.daemon.kernel.blobs.get(ref), size_of(ref)) == (data, size)


async def test_a_lost_blob_is_not_mistaken_for_the_one_that_took_its_sequence(fleet, sidecar):
    blobs = sidecar.daemon.kernel.blobs
    lost = await blobs.put(b"first")
    await blobs.stream.remove()
    with pytest.raises(BlobMissing):
        await blobs.get(lost)
    await (await fleet.start("second")).daemon.kernel.blobs.put(b"other")
    with pytest.raises(BlobMissing):
        await blobs.get(lost)


async def test_a_full_stream_names_its_setting_and_keeps_what_it_has(fleet):
    blobs = (await fleet.start(blob_max_bytes="1MiB")).daemon.kernel.blobs
    kept = await blobs.put(b"x" * 600_000)
    with pytest.raises(StorageFull, match="SIDECAR_BLOB_MAX_BYTES"):
        await blobs.put(b"y" * 600_000)
    assert await blobs.get(kept) == b"x" * 600_000
