import pytest

from tests.core.journal.toy import Toy
from tests.harness import oracle


@pytest.fixture
async def toy(fleet):
    async with fleet.redis_client() as redis:
        toy = Toy(redis)
        await toy.start()
        yield toy
        await oracle.remove_keys(redis, toy.prefix)
