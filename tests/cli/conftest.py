import pytest

from sidecar.cli.local.servers import free_port
from tests.cli.running import Cli


@pytest.fixture
async def bare_cli(tmp_path):
    """Commands with no settings but a data folder. Give each a sidecar of the test's own to call."""
    cli = Cli(tmp_path)
    cli.variables["SIDECAR_DATA_DIR"] = str(tmp_path / "data")
    yield cli
    await cli.close()


@pytest.fixture
async def cli(sidecar, bare_cli):
    """Commands that call the `sidecar` fixture."""
    bare_cli.variables["SIDECAR_URL"] = sidecar.url
    return bare_cli


@pytest.fixture
def nowhere():
    """A reserved address at which nothing listens."""
    return f"127.0.0.1:{free_port()}"
