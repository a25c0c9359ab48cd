"""The results of one or more runs as a section of a Markdown page."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.record import Record
from benchmarks.report import render_result, render_targets, target_rows
from benchmarks.scenarios import SCENARIOS

_HEADING = "## Figures"
_SECTION = re.compile(rf"^{_HEADING}\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)
_IMAGE = re.compile(r"^!\[(.+)\]\((.+)\)$", re.MULTILINE)
_TARGET = re.compile(r"^\| (`([\w-]+)` \|.+) \|$", re.MULTILINE)
_FACT = re.compile(r"^- ([\w ]+): (.+)$", re.MULTILINE)
_RUN = re.compile(r"^- `(.+?)` gave ([^;\n]+)(.*)$", re.MULTILINE)
_DETAILS = re.compile(r"<details><summary><code>([\w-]+)</code>.*?</details>", re.DOTALL)


@dataclass(eq=False)
class _Run:
    command: str
    machine: dict[str, str]


class _Entry(NamedTuple):
    """All that the section says of one scenario."""

    run: _Run
    targets: list[list[str]]
    details: str


def with_figures(page: str, records: Sequence[Record], images: Mapping[str, str]) -> str:
    """The page with these scenarios' figures in place of their old ones. `images` maps titles to addresses."""
    old = _SECTION.search(page)
    before, section, after = (page[: old.start()], old[0], page[old.end() :]) if old else (page and page + "\n", "", "")
    entries = _read(section)
    for record in records:
        entries |= _entries(record)
    return before + _section(entries, {**dict(_IMAGE.findall(section)), **images}) + (after and "\n" + after)


def _entries(record: Record) -> dict[str, _Entry]:
    run, entries = _Run(record.command, record.machine), {}
    for name, result in record.scenarios.items():
        tables = render_result(result).partition("\n\n")[2]
        details = f"<details><summary><code>{name}</code>: {result.title}</summary>\n\n{tables}\n\n</details>"
        entries[name] = _Entry(run, target_rows({name: result}), details)
    return entries


def _read(section: str) -> dict[str, _Entry]:
    """The reverse of `_section`."""
    summary = section.partition("<details>")[0]
    targets = defaultdict(list)
    for row, name in _TARGET.findall(summary):
        targets[name].append(row.split(" | "))
    shared, runs = dict(_FACT.findall(summary)), {}
    for command, names, own in _RUN.findall(summary):
        run = _Run(command, shared | dict(re.findall(r"; ([\w ]+): ([^;]+)", own)))
        runs |= dict.fromkeys(re.findall(r"[\w-]+", names), run)
    details = {it[1]: it[0] for it in _DETAILS.finditer(section)}
    return {name: _Entry(run, targets[name], details[name]) for name, run in runs.items()}


def _section(found: Mapping[str, _Entry], images: Mapping[str, str]) -> str:
    entries = {name: found[name] for name in SCENARIOS if name in found}
    parts = [_HEADING, "<!-- `make bench` writes this section with --figures. -->"]
    parts += [f"![{description}]({address})" for description, address in images.items()]
    if targets := [row for entry in entries.values() for row in entry.targets]:
        parts.append("#" + render_targets(targets))
    parts += ["### Machine and commands", _provenance(entries), "### Each scenario"]
    parts += [entry.details for entry in entries.values()]
    return _unpadded("\n\n".join(parts)) + "\n"


def _provenance(entries: Mapping[str, _Entry]) -> str:
    runs = defaultdict(list)
    for name, entry in entries.items():
        runs[entry.run].append(f"`{name}`")
    shared = {k: v for k, v in next(iter(runs)).machine.items() if all(it.machine.get(k) == v for it in runs)}
    lines = [f"- {name}: {fact}" for name, fact in shared.items()]
    for run, scenarios in runs.items():
        own = "".join(f"; {name}: {fact}" for name, fact in run.machine.items() if name not in shared)
        lines.append(f"- `{run.command}` gave {', '.join(scenarios)}{own}")
    return "\n".join(lines)


def _unpadded(text: str) -> str:
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", text))
