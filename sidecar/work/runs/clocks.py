"""Vector clocks: one `name:1` entry for each task that came before, joined by commas."""

MOST_ENTRIES = 256

_ESCAPES = str.maketrans({"%": "%25", ",": "%2C", ":": "%3A"})


def clock_entry(task: str) -> str:
    return f"{task.translate(_ESCAPES)}:1"


def clock_after(clock: str | None, task: str) -> str | None:
    """None stands for a clock that has been left out."""
    if clock is None:
        return None
    entries = {*filter(None, clock.split(",")), clock_entry(task)}
    return ",".join(sorted(entries)) if len(entries) <= MOST_ENTRIES else None
