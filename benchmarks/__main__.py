"""The command line."""

import compileall
import os
import signal
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

import sidecar
from benchmarks import machine
from benchmarks.contenders import CONTENDERS
from benchmarks.errors import BenchmarkError
from benchmarks.lab import open_lab
from benchmarks.options import DURABILITIES, Options
from benchmarks.page import with_figures
from benchmarks.record import Record, read_record, results_of
from benchmarks.report import render_result, render_targets, target_rows
from benchmarks.scenarios import SCENARIOS, USUAL
from benchmarks.tables import write_tables
from sidecar.cli.local.binaries import LocalServerError, find_binaries

_CALLERS = click.IntRange(1, 256)
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("-s", "--scenario", "scenarios", multiple=True, type=click.Choice(SCENARIOS), help="Repeatable.")
@click.option("-c", "--contender", "contenders", multiple=True, type=click.Choice(CONTENDERS), help="Repeatable.")
@click.option("--rounds", default=5, type=click.IntRange(1), help="Slices for each contender, after the warm-up.")
@click.option("--slice", "slice_seconds", default=1.5, type=click.FloatRange(0.1, 60), help="Seconds of sending.")
@click.option("--settle-ms", default=5.0, type=click.FloatRange(0, 1000), help="The pause between single events.")
@click.option("--callers", default=32, type=_CALLERS, help="For throughput, memory and calls.")
@click.option("--batch-callers", default=4, type=_CALLERS, help="On each side, for batches.")
@click.option("--idle-seconds", default=246.0, type=click.FloatRange(1, 86400), help="How long to count requests.")
@click.option("--watch-seconds", default=60.0, type=click.FloatRange(3, 3600), help="The window of watch-load.")
@click.option("--size", default=1.0, type=click.FloatRange(0.01, 10), help="Scales the scenarios that store much.")
@click.option("--durability", default="redis", type=click.Choice(DURABILITIES), help="But in journal-* and steps-*.")
@click.option("--tables", default="bench-results", type=_FOLDER, help="Write each scenario's tables and method here.")
@click.option("--json", "json_path", type=_FILE, help="Also write JSON here.")
@click.option("--figures", type=_FILE, help="Also put the headline figures and the misses into this Markdown page.")
@click.option("--plots", type=_FOLDER, help="Also write SVG plots into this folder.")
@click.option("--from", "sources", multiple=True, type=_FILE, help="Report an earlier run's JSON instead. Repeatable.")
def main(
    scenarios: tuple[str, ...],
    contenders: tuple[str, ...],
    tables: Path,
    json_path: Path | None,
    figures: Path | None,
    plots: Path | None,
    sources: tuple[Path, ...],
    **rest: Any,
) -> None:
    """Measure the sidecar beside Celery, Restate, DBOS, bare JetStream and redis-py.

    By default every contender runs, in every scenario but million, fleet-processes and fleet-instances.
    """
    for option, path in (("--json", json_path), ("--figures", figures)):
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {path.parent}", param_hint=option)
    if sources and (json_path or _arguments()):
        raise click.UsageError("--from runs nothing, so it goes only with --tables, --figures and --plots.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # clean up, as after Ctrl-C
    try:
        if sources:
            records = [read_record(path) for path in sources]
            for record in records:
                for name in record.scenarios.keys() & SCENARIOS.keys():
                    write_tables(record, name, tables)
        else:
            scenarios = tuple(dict.fromkeys(scenarios or USUAL))
            records = [_run(Options(scenarios, _able_to_run(contenders, scenarios), **rest), tables, json_path)]
        _report(records, figures, plots)
        click.echo(f"The tables and their methods are in {tables}.", err=True)
    except (BenchmarkError, LocalServerError) as error:
        raise click.ClickException(str(error)) from None


def _arguments() -> list[str]:
    """Those that were given and shape the figures. Paths do not, and do not belong on a published page."""
    context = click.get_current_context()
    return [
        f"{option.opts[0]} {value}"
        for option in context.command.params
        if option.name in context.params
        and not isinstance(option.type, click.Path)
        and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        for value in (context.params[option.name] if option.multiple else [context.params[option.name]])
    ]


def _able_to_run(chosen: tuple[str, ...], scenarios: tuple[str, ...]) -> tuple[str, ...]:
    names = dict.fromkeys(chosen or CONTENDERS)
    has_plain = not {"latency", "throughput"}.isdisjoint(scenarios)
    has_steps = not {"steps-latency", "steps-throughput"}.isdisjoint(scenarios)
    for name in list(names):
        contender = CONTENDERS[name]
        if ((has_plain and contender.plain) or (has_steps and contender.steps)) and (obstacle := contender.prepare()):
            if chosen:
                raise click.ClickException(f"Cannot run {name}: {obstacle}")
            click.echo(f"Leaving out {name} and its targets: {obstacle}", err=True)
            del names[name]
    return tuple(names)


def _run(options: Options, tables: Path, json_path: Path | None) -> Record:
    try:
        tables.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.BadParameter(f"cannot make {tables}: {error.strerror}", param_hint="--tables") from None
    binaries = find_binaries()
    # As an installation does. Compiling at each start would add to a sidecar's start-up time and memory.
    compileall.compile_dir(Path(sidecar.__file__).parent, quiet=2)
    command = f'make bench ARGS="{" ".join(_arguments())}"' if _arguments() else "make bench"
    record = Record(command, machine.describe(binaries), asdict(options))
    click.echo("\n".join(f"- {name}: {fact}" for name, fact in record.machine.items()))
    click.echo(f"- rounds: {options.rounds}, with slices of {options.slice_seconds:g} s\n")
    for name in options.scenarios:
        click.echo(f"Running {name}...", err=True)
        start = time.monotonic()
        with open_lab(binaries, options.durability) as lab:
            result = SCENARIOS[name](lab, options)
        if result is None:
            click.echo(f"Skipped {name}: it applies to none of the chosen contenders.", err=True)
            continue
        click.echo(f"{name} took {time.monotonic() - start:.0f} s.", err=True)
        record.scenarios[name] = result
        click.echo(render_result(result) + "\n")
        write_tables(record, name, tables)  # now, so that a later failure does not lose it
        if json_path:
            record.write(json_path)
    return record


def _report(records: list[Record], figures: Path | None, plots: Path | None) -> None:
    results = results_of(records)
    if targets := target_rows(results):
        click.echo(render_targets(targets))
    if (figures or plots) and not results:
        raise BenchmarkError("There are no results to write.")
    images = {}
    if plots:
        from benchmarks.plots import write_plots  # late, because matplotlib is slow to import

        if not (images := write_plots(results, plots)):
            click.echo("No plots: they need latency, throughput or polling.", err=True)
    if figures:
        addresses = {name: quote(os.path.relpath(path, figures.parent)) for name, path in images.items()}
        page = figures.read_text(encoding="utf-8") if figures.exists() else ""
        figures.write_text(with_figures(page, records, addresses), encoding="utf-8")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
