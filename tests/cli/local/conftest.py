import pytest

from sidecar.cli.local import debian
from sidecar.cli.local.binaries import Binaries, find_binaries

# Those tests drive the real apt, for a feature that other systems do not have.
collect_ignore = [] if debian.is_supported() else ["test_debian.py"]


@pytest.fixture(scope="session")
def binaries() -> Binaries:
    return find_binaries()
