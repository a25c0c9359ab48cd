import pytest

from tests.shipping.charts import Helm
from tests.shipping.node import Node


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


@pytest.fixture
async def node(binaries, tmp_path):
    node = Node(binaries, tmp_path / "node")
    yield node
    await node.close()
