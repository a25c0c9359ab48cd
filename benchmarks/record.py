"""A run as a JSON file, and the latest results of several runs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.errors import BenchmarkError
from benchmarks.results import Figure, Result, Target


@dataclass
class Record:
    command: str
    machine: dict[str, str]
    options: dict[str, Any]
    scenarios: dict[str, Result] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")


def read_record(path: Path) -> Record:
    try:
        document = json.loads(path.read_text())
        scenarios = {name: _result(it) for name, it in document["scenarios"].items()}
        return Record(document["command"], document["machine"], document["options"], scenarios)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchmarkError(f"{path} is not a file that --json wrote: {error!r}") from None


def results_of(records: Sequence[Record]) -> dict[str, Result]:
    return {name: result for record in records for name, result in record.scenarios.items()}


def _result(fields: dict[str, Any]) -> Result:
    figures = [Figure(it["metric"], it["subject"], it["values"], it["sidecar_ratio"]) for it in fields["figures"]]
    targets = [Target(it["name"], it["value"], it["bound"], it["limit"]) for it in fields["targets"]]
    return Result(fields["title"], figures, targets, fields["cpu_us_per_handoff"], fields["handoffs"])
