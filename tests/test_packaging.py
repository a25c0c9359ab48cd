"""What is installed works away from the checkout. These tests fetch packages, as `make install` does."""

import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from sidecar.ops.ui.assets import assets
from tests.harness.fleet import clean_environment

CHECKOUT = Path(__file__).parents[1]

pytestmark = pytest.mark.timeout(600)


def run(*command, folder):
    environment = clean_environment(SIDECAR_DATA_DIR=str(folder / "data"))
    environment.pop("PYTHONPATH", None)
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_wheel_that_pip_makes_from_git_has_the_dashboard_and_runs_the_demo(binaries, tmp_path):
    """This installs the last commit, not the working tree."""
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"git+{CHECKOUT.as_uri()}", folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {f"sidecar/ops/ui/static/{name}" for name in ("index.html", *assets())} <= set(archive.namelist())

    programs = tmp_path / "venv" / "bin"
    # This environment's pip does the installing, which saves giving the new one its own.
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent, folder=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--quiet", "--no-compile", "-c", CHECKOUT / "constraints.txt", wheel, folder=tmp_path)
    # Once here, or the demo's five sidecars would each compile the same modules.
    run(programs / "python", "-c", "import sidecar.cli.hosting, sidecar.daemon, sidecar.features", folder=tmp_path)
    assert "Nothing lost and nothing done twice" in run(programs / "sidecar", "demo", folder=tmp_path)
    assert list((tmp_path / "data").iterdir()) == []
    # The demo's processes work in the installed package or in the data folder.
    assert [it for it in psutil.process_iter(["cwd"]) if f"{it.info['cwd']}/".startswith(f"{tmp_path}/")] == []
