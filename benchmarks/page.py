"""The results of one or more runs as a Markdown page."""

import re
from collections.abc import Mapping, Sequence

from benchmarks.record import Record, latest, results_of
from benchmarks.report import render_result, render_targets


def render_page(records: Sequence[Record], images: Mapping[str, str]) -> str:
    """`images` gives the address of a plot, by its description."""
    records = latest(records)
    results = results_of(records)
    parts = ["# Benchmark figures", "`make bench` wrote this page with `--figures`, so do not edit it."]
    parts += [f"![{description}]({address})" for description, address in images.items()]
    if targets := [target for result in results.values() for target in result.targets]:
        parts.append(render_targets(targets))
    parts += ["## Machine and commands", _provenance(records)]
    parts += [render_result(result).replace("## ", f"## `{name}`: ", 1) for name, result in results.items()]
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
