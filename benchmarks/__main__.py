"""The command line."""

import compileall
import json
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sidecar
from benchmarks import machine
from benchmarks.contenders import CONTENDERS
from benchmarks.errors import BenchmarkError
from benchmarks.lab import open_lab
from benchmarks.options import Options
from benchmarks.report import render_result, render_targets
from benchmarks.results import Result
from benchmarks.scenarios import SCENARIOS, USUAL
from sidecar.local.binaries import LocalServerError, find_binaries

_CALLERS = click.IntRange(1, 256)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("-s", "--scenario", "scenarios", multiple=True, type=click.Choice(SCENARIOS), help="Repeatable.")
@click.option("-c", "--contender", "contenders", multiple=True, type=click.Choice(CONTENDERS), help="Repeatable.")
@click.option("--rounds", default=5, type=click.IntRange(1), help="Slices for each contender, after the warm-up.")
@click.option("--slice", "slice_seconds", default=1.5, type=click.FloatRange(0.1, 60), help="Seconds of sending.")
@click.option("--settle-ms", default=5.0, type=click.FloatRange(0, 1000), help="The pause between single events.")
@click.option("--callers", default=32, type=_CALLERS, help="For throughput, memory and calls.")
@click.option("--batch-callers", default=4, type=_CALLERS, help="On each side, for batches.")
@click.option("--idle-seconds", default=120.0, type=click.FloatRange(1, 86400), help="How long to count requests.")
@click.option("--watch-seconds", default=60.0, type=click.FloatRange(3, 3600), help="The window of watch-load.")
@click.option("--size", default=1.0, type=click.FloatRange(0.01, 10), help="Scales million, the fleets and tenfold.")
@click.option("--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write JSON here.")
def main(scenarios: tuple[str, ...], contenders: tuple[str, ...], json_path: Path | None, **rest: Any) -> None:
    """Measure the sidecar beside Celery, bare JetStream and redis-py. By default, every scenario and contender runs."""
    if json_path and not json_path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {json_path.parent}", param_hint="--json")
    scenarios = tuple(dict.fromkeys(scenarios or USUAL))
    options = Options(scenarios, _able_to_run(contenders, scenarios), **rest)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # clean up, as after Ctrl-C
    try:
        _run(options, json_path)
    except (BenchmarkError, LocalServerError) as error:
        raise click.ClickException(str(error)) from None


def _able_to_run(chosen: tuple[str, ...], scenarios: tuple[str, ...]) -> tuple[str, ...]:
    names = dict.fromkeys(chosen or CONTENDERS)
    if not {"latency", "throughput"}.isdisjoint(scenarios):
        for name in list(names):
            if obstacle := CONTENDERS[name].prepare():
                if chosen:
                    raise click.ClickException(f"Cannot run {name}: {obstacle}")
                click.echo(f"Leaving out {name} and its targets: {obstacle}", err=True)
                del names[name]
    return tuple(names)


def _run(options: Options, json_path: Path | None) -> None:
    binaries = find_binaries()
    # As an installation does. Compiling at each start would add to a sidecar's start-up time and memory.
    compileall.compile_dir(Path(sidecar.__file__).parent, quiet=2)
    facts = machine.describe(binaries)
    click.echo("\n".join(f"- {name}: {fact}" for name, fact in facts.items()))
    click.echo(f"- rounds: {options.rounds}, with slices of {options.slice_seconds:g} s\n")
    results: dict[str, Result] = {}
    for name in options.scenarios:
        click.echo(f"Running {name}...", err=True)
        with open_lab(binaries) as lab:
            result = SCENARIOS[name](lab, options)
        if result is None:
            click.echo(f"Skipped {name}: it applies to none of the chosen contenders.", err=True)
            continue
        results[name] = result
        click.echo(render_result(result) + "\n")
        if json_path:  # now, so that a later failure does not lose it
            scenarios = {key: asdict(value) for key, value in results.items()}
            document = {"machine": facts, "options": asdict(options), "scenarios": scenarios}
            json_path.write_text(json.dumps(document, indent=2) + "\n")
    if targets := [target for result in results.values() for target in result.targets]:
        click.echo(render_targets(targets))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
