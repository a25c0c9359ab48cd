"""Clocks that a fault can set, by libfaketime. NATS has none: Go reads the time without the C library."""

from pathlib import Path

from chaos.processes import Victim

LIBRARY = "*/faketime/libfaketimeMT.so.1"
# A process reads its offset again at the turn of each second.
STEP_SECONDS = 1


class Clock:
    """The wall clock of the processes that are started with its `variables`. Monotonic time is left alone."""

    def __init__(self, file: Path) -> None:
        library = next(Path("/usr/lib").glob(LIBRARY), None)
        if library is None:
            raise RuntimeError("Skewed clocks need libfaketime. Install Debian's package of that name.")
        self.variables = {
            # With libc before jemalloc, whose start reads the clock, while libfaketime's start allocates.
            "LD_PRELOAD": f"{library} libc.so.6",
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "0",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self._file = file
        self.set(0)

    def set(self, offset: int) -> None:
        """To so many seconds ahead of this machine's."""
        self.offset = offset
        draft = self._file.with_suffix(".next")
        draft.write_text(f"{offset:+}\n")
        draft.replace(self._file)


def release_shared_memory(process: Victim) -> None:
    """libfaketime leaves it behind in a kill, and would fail in a later process with the same id."""
    if process.running:
        for name in (f"faketime_shm_{process.pid}", f"sem.faketime_sem_{process.pid}"):
            Path("/dev/shm", name).unlink(missing_ok=True)
