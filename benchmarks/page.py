"""The results of one or more runs as a section of a Markdown page."""

import re
from collections.abc import Mapping, Sequence

from benchmarks.record import Record, latest, results_of
from benchmarks.report import render_result, render_targets
from benchmarks.scenarios import SCENARIOS

_HEADING = "## Figures"
_SECTION = re.compile(rf"^{_HEADING}\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)


def with_figures(page: str, records: Sequence[Record], images: Mapping[str, str]) -> str:
    """The page with that section replaced, or added. `images` gives the address of a plot, by its description."""
    old = _SECTION.search(page)
    before, after = (page[: old.start()], page[old.end() :]) if old else (page and page + "\n", "")
    return before + _section(latest(records), images) + (after and "\n" + after)


def _section(records: Sequence[Record], images: Mapping[str, str]) -> str:
    found = results_of(records)
    results = {name: found[name] for name in SCENARIOS if name in found}
    parts = [_HEADING, "<!-- `make bench` writes this section with --figures. -->"]
    parts += [f"![{description}]({address})" for description, address in images.items()]
    if targets := [target for result in results.values() for target in result.targets]:
        parts.append("#" + render_targets(targets))
    parts += ["### Machine and commands", _provenance(records), "### Each scenario"]
    for name, result in results.items():
        tables = render_result(result).partition("\n\n")[2]
        parts.append(f"<details><summary><code>{name}</code>: {result.title}</summary>\n\n{tables}\n\n</details>")
    return _unpadded("\n\n".join(parts)) + "\n"


def _provenance(records: Sequence[Record]) -> str:
    shared = {k: v for k, v in records[0].machine.items() if all(it.machine.get(k) == v for it in records)}
    lines = [f"- {name}: {fact}" for name, fact in shared.items()]
    for record in records:
        own = "".join(f"; {name}: {fact}" for name, fact in record.machine.items() if name not in shared)
        scenarios = ", ".join(f"`{name}`" for name in record.scenarios)
        lines.append(f"- `{record.command}` gave {scenarios}{own}")
    return "\n".join(lines)


def _unpadded(text: str) -> str:
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", text))
