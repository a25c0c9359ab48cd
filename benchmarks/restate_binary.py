"""Restate's server, which npm installs into the virtual environment's folder."""

import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "1.8.1"

_PACKAGE = "@restatedev/restate-server"
_FOLDER = Path(sys.prefix) / f"restate-{VERSION}"


def find() -> Path | None:
    return next(_FOLDER.glob(f"node_modules/{_PACKAGE}-*/bin/restate-server"), None)


def install() -> str | None:
    """Why it could not be installed, if so."""
    if find():
        return None
    if not (npm := shutil.which("npm")):
        return "its server is installed with npm, which is not on PATH. Install Node.js."
    print(f"Installing {_PACKAGE} {VERSION} into {_FOLDER}...", file=sys.stderr)
    # No scripts: a dependency's would report the installation to an analytics service.
    options = ["--prefix", str(_FOLDER), "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    done = subprocess.run([npm, "install", *options, f"{_PACKAGE}@{VERSION}"], capture_output=True, text=True)
    if done.returncode:
        return f"npm could not install {_PACKAGE}:\n{done.stderr.strip()}"
    return None if find() else f"{_PACKAGE} has no server for this platform."
