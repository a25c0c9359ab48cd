"""Progress on standard error: a live line on a terminal, and otherwise a plain line now and then."""

import sys
import time

import click

from sidecar.cli.output import note
from sidecar.core.nats.sizes import describe_size

_LIVE_SECONDS = 0.1
_PLAIN_SECONDS = 10


class Progress:
    def __init__(self, what: str, total: int) -> None:
        self._what = what
        self._total = total
        self._is_live = sys.stderr.isatty()
        self._shown_at = 0.0 if self._is_live else time.monotonic()

    def __enter__(self) -> "Progress":
        self.show(0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            click.echo("\r\x1b[K", nl=False, err=True)

    def show(self, done: int) -> None:
        if time.monotonic() - self._shown_at < (_LIVE_SECONDS if self._is_live else _PLAIN_SECONDS):
            return
        self._shown_at = time.monotonic()
        line = f"{self._what}: {min(100 * done // max(self._total, 1), 99)}% of {describe_size(self._total)}"
        if self._is_live:
            click.echo(f"\r{line}\x1b[K", nl=False, err=True)
        else:
            note(line)
