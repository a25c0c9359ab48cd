"""Where `dev` and `demo` keep their servers' files."""

from pathlib import Path

import platformdirs


def data_folder(configured: str | Path | None) -> Path:
    return Path(configured).expanduser().absolute() if configured else platformdirs.user_data_path("agent-sidecar")
