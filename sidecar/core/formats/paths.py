"""How a file that cannot be read is named in a message."""

from contextlib import suppress
from pathlib import Path


def cannot_read(path: str, error: OSError) -> str:
    """A secret is easily given in place of its file's path, so only what is plainly a path is repeated."""
    folder = Path(path.strip()).expanduser().parent
    with suppress(OSError):
        if folder.name and folder.is_dir():
            return f"cannot read {path}: {error.strerror}"
    return f"cannot read the file that it names (it takes a path, not the content): {error.strerror}"
