"""The headline figures and the missed targets, as a section of a Markdown page.

Each scenario has at most one line in each of the two lists, so a run replaces the lines of its own scenarios.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.record import Record
from benchmarks.report import number
from benchmarks.results import Result
from benchmarks.scenarios import SCENARIOS, handoffs, polling, regions, release, steps

# The metrics that the page shows. Any scenario's missed targets are shown too.
HEADLINES = {
    "latency": [handoffs.P50, *(f"{it} over {handoffs.DEFAULT_POOL}" for it in ("p50", "p99"))],
    "throughput": [handoffs.RATE, f"throughput over {handoffs.BETTER_PEER}"],
    "batch": [handoffs.RATE],
    "release": [handoffs.CEILING, release.OVER_RELEASE],
    "regions-write": ["PUT p50, ms", "PUT over local"],
    "regions-visible": ["a change: p95, ms", "an event: p95, ms"],
    "regions-link": [regions.RATE],
    "regions-merge": [regions.MERGING],
    "regions-patch": [regions.SENT_BYTES],
    "steps-latency": [handoffs.P50],
    "steps-throughput": [steps.RATE],
    "storage": ["bytes an event"],
    "memory": ["idle, MiB"],
    "polling": [polling.END_TO_END],
    "idle": ["requests/s"],
}
UNKNOWN = "Not known."

_HEADING, _MISSED = "## Figures", "### Missed targets"
_NOTE = "<!-- Written by --figures, which keeps each reason after Why. -->"
_FACTS = ("hardware", "system", "servers", "peers")
_SECTION = re.compile(rf"^{_HEADING}\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)
_IMAGE = re.compile(r"^!\[(.+)\]\((.+)\)$", re.MULTILINE)
_MACHINE = re.compile(r"^Measured on (.+)\.$", re.MULTILINE)
_LINE = re.compile(r"^- `([\w-]+)` \[(.+?)\]: (.+?)(?: Why: (.+))?$", re.MULTILINE)


class _Line(NamedTuple):
    source: str  # the commit, the options that were given, and the hardware if it is not the page's
    text: str
    why: str


def with_figures(page: str, records: Sequence[Record], images: Mapping[str, str]) -> str:
    """The page with these scenarios' lines in place of their old ones. `images` maps titles to addresses."""
    old = _SECTION.search(page)
    before, section, after = (page[: old.start()], old[0], page[old.end() :]) if old else (page and page + "\n", "", "")
    headlines, misses = (
        {name: _Line(*rest) for name, *rest in _LINE.findall(part)} for part in section.partition(_MISSED)[::2]
    )
    machine = "".join(_MACHINE.findall(section))
    for record in records:
        earlier, machine = machine, "; ".join(record.machine[it] for it in _FACTS if it in record.machine)
        if earlier and (hardware := earlier.partition(";")[0]) != machine.partition(";")[0]:
            headlines, misses = _marked(headlines, hardware), _marked(misses, hardware)
        for name, result in record.scenarios.items():
            why = misses[name].why if name in misses else ""
            headlines[name] = _Line(_source(record), _headline(result, HEADLINES.get(name, [])), "")
            misses[name] = _Line(_source(record), _missed(result), why or UNKNOWN)
    pictures = [f"![{title}]({address})" for title, address in {**dict(_IMAGE.findall(section)), **images}.items()]
    parts = [_HEADING, _NOTE, machine and f"Measured on {machine}.", _list(headlines), *pictures]
    parts += [_MISSED, _list(misses) or "None."]
    return before + "\n\n".join(filter(None, parts)) + "\n" + (after and "\n" + after)


def _source(record: Record) -> str:
    options = re.findall(r'--[\w-]+ [^ "]+', record.command)
    return " ".join([record.machine.get("commit", "unknown"), *options])


def _marked(lines: Mapping[str, _Line], hardware: str) -> dict[str, _Line]:
    return {
        name: line if " on " in line.source else line._replace(source=f"{line.source} on {hardware}")
        for name, line in lines.items()
    }


def _headline(result: Result, metrics: Iterable[str]) -> str:
    found = {metric: result.of(metric).values() for metric in metrics}
    return " ".join(
        f"**{metric}**: {'; '.join(f'{it.subject} {number(it.median)}' for it in figures)}."
        for metric, figures in found.items()
        if figures
    )


def _missed(result: Result) -> str:
    return " ".join(
        f"{it.name} **{number(it.value)}** ({it.bound} {it.limit:g})." for it in result.targets if not it.met
    )


def _list(lines: Mapping[str, _Line]) -> str:
    return "\n".join(
        f"- `{name}` [{line.source}]: {line.text}" + (line.why and f" Why: {line.why}")
        for name in SCENARIOS
        if (line := lines.get(name)) and line.text
    )
