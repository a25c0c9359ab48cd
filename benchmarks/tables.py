"""Each scenario's full tables and its method, as a Markdown file of its own."""

import inspect
from pathlib import Path

from benchmarks import rounds
from benchmarks.record import Record
from benchmarks.report import render_result, render_targets, target_rows
from benchmarks.scenarios import SCENARIOS


def write_tables(record: Record, name: str, folder: Path) -> None:
    result = record.scenarios[name]
    targets = target_rows({name: result})
    facts = [f"- command: `{record.command}`", *(f"- {key}: {fact}" for key, fact in record.machine.items())]
    methods = [inspect.getdoc(it) for it in (inspect.getmodule(SCENARIOS[name]), rounds)]
    parts = [f"# {name}", "\n".join(facts), render_result(result), targets and render_targets(targets), "## Method"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text("\n\n".join(filter(None, [*parts, *methods])) + "\n", encoding="utf-8")
