"""Following a run's output in a terminal."""

import re
import time
from collections.abc import Iterator

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client
from sidecar.cli.output import encodable, json_line, note, print_json, printable
from sidecar.cli.runs.models import CALL_SECONDS, run_path
from sidecar.cli.waiting import PAUSE_SECONDS, get_through_outages
from sidecar.core.formats.limits import BATCH_ITEMS

_WAIT_SECONDS = 60
# What a terminal would act on, and what would reorder the text around it. Line breaks and tabs are part of prose.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Item(Struct):
    kind: str
    run: str
    task: str | None = None
    attempt: int | None = None
    dispatch: str | None = None
    text: str | None = None
    data: Raw = Raw()


class _Page(Struct):
    output: list[Raw]
    cursor: str
    gap: dict[str, str] | None = None


class _Summary(Struct):
    state: str


class Follower:
    def __init__(self, client: Client, run_id: str, task: str | None) -> None:
        self.state = "running"
        self._client = client
        self._run_id = run_id
        self._task = task
        self._speaker: tuple[object, ...] = ()
        self._is_mid_line = False

    def print_json(self) -> None:
        for page in self._pages():
            for document, _ in page:
                print_json(document)

    def print_text(self) -> None:
        shown: set[str | None] = set()
        earlier: list[_Item] | None = []  # held until all is read that there was, to leave out what has been reset
        for page in self._pages():
            items = [item for _, item in page]
            if earlier is not None:
                earlier += items
                if items:
                    continue
                items, earlier = earlier, None
            dropped = {item.dispatch for item in items if item.kind == "reset"}
            for item in items:
                if item.kind == "reset" and item.dispatch in shown:
                    self._note(f"[{self._name(item)}: attempt {item.attempt} is void, and its work is tried again]")
                elif item.kind in ("text", "data") and item.dispatch not in dropped:
                    shown.add(item.dispatch)
                    self._show(item)
        self._end_line()

    def _pages(self) -> Iterator[list[tuple[Raw, _Item]]]:
        """Up to the run's end. An empty one says that there was no more."""
        path, cursor, wait, has_ended = run_path(self._run_id), None, 0, False
        # A sidecar that is not there at the start is an error, and later one to wait for.
        page = self._client.call("GET", f"{path}/output", into=_Page, query={"limit": BATCH_ITEMS})
        while True:
            if page.gap:
                self._note("[some output is missing here, since it is no longer kept]")
            items = [(it, msgspec.json.decode(it, type=_Item)) for it in page.output]
            wanted = [(document, it) for document, it in items if self._is_wanted(it)]
            if wanted or not items:
                yield wanted
            if not items and has_ended:
                return
            if not items and wait:
                time.sleep(PAUSE_SECONDS)  # a sidecar that is shutting down answers at once
            if items and items[-1][1].kind == "end":  # unless it has been retried since
                self.state = get_through_outages(self._client, path, _Summary, {"tasks": "false"}, CALL_SECONDS).state
            elif items:
                self.state = "running"
            cursor, has_ended = page.cursor, self.state != "running"
            wait = _WAIT_SECONDS if wait or not items else 0
            query = {"after": cursor, "limit": BATCH_ITEMS, "wait": 0 if has_ended else wait}
            page = get_through_outages(self._client, f"{path}/output", _Page, query, _WAIT_SECONDS + CALL_SECONDS)

    def _is_wanted(self, item: _Item) -> bool:
        return not self._task or item.kind == "end" or (item.run, item.task) == (self._run_id, self._task)

    def _name(self, item: _Item) -> str:
        return " ".join(filter(None, (None if item.run == self._run_id else item.run, item.task))) or item.run

    def _show(self, item: _Item) -> None:
        if (speaker := (item.run, item.task)) != self._speaker:
            self._note(f"[{self._name(item)}]")
            self._speaker = speaker
        if item.text is None:
            self._end_line()
        text = json_line(item.data).decode() if item.text is None else item.text.replace("\r\n", "\n")
        click.echo(encodable(_UNSAFE.sub(lambda found: printable(found[0]), text)), nl=False)
        self._is_mid_line = not text.endswith("\n")

    def _note(self, line: str) -> None:
        self._end_line()
        note(line)

    def _end_line(self) -> None:
        if self._is_mid_line:
            click.echo()
        self._is_mid_line = False
