"""The command: `python -m chaos`."""

import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from chaos.backends import Backends
from chaos.checks import judge
from chaos.checks.facts import Facts
from chaos.clusters import CLUSTERS
from chaos.history import History
from chaos.kinds import Kind, kinds_for
from chaos.mutants import MUTATIONS, try_mutants
from chaos.report import catalogue, describe
from chaos.trial import Plan, run_trial


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the faults and the load.")
@click.option("--handoffs", default=10_000, show_default=True, type=click.IntRange(1), help="At least so many.")
@click.option("--faults", default=60, show_default=True, type=click.IntRange(0))
@click.option(
    "--clusters",
    type=click.Choice(list(CLUSTERS)),
    is_flag=False,
    flag_value="sentinel",
    help="Three NATS nodes, and Redis under Sentinel (the default) or as a Cluster.",
)
@click.option(
    "--bulk",
    default=1,
    type=click.IntRange(1, 10),
    help="For more handoffs a second: so many times larger batches of events, and fewer runs, flows and jobs.",
)
@click.option("--regions", is_flag=True, help="Add two regions, with traffic and partitions between all three.")
@click.option(
    "--durability",
    type=click.Choice(["journal", "redis"], case_sensitive=False),
    default="journal",
    show_default=True,
    help="With redis, only the faults through which Redis keeps its writes.",
)
@click.option("--kind", "kinds", multiple=True, metavar="ACTION[:TARGET]", help="Deal only such faults.")
@click.option("--mutants", is_flag=True, help="Break the product once for each check, and expect that check to fail.")
@click.option("--only", multiple=True, type=click.Choice(list(MUTATIONS)), help="With --mutants: this one alone.")
@click.option("--judge", "kept", type=click.Path(exists=True, path_type=Path), help="Check a kept folder again.")
@click.option("--list", "lists", is_flag=True, help="Explain each fault, check and mutant.")
def main(
    seed: int,
    handoffs: int,
    faults: int,
    clusters: str | None,
    bulk: int,
    regions: bool,
    durability: str,
    kinds: tuple[str, ...],
    mutants: bool,
    only: tuple[str, ...],
    kept: Path | None,
    lists: bool,
) -> None:
    """Drive every feature through real sidecars under faults, and check the history."""
    if lists:
        return click.echo(catalogue())
    # Whatever ends this process takes the way of Ctrl-C, which ends its children.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if kept:
        sys.exit(not _report(History.of_run(kept)))
    backends = CLUSTERS[clusters] if clusters else Backends
    chosen = _choose(kinds, kinds_for(durability, bool(clusters), regions))
    plan = Plan(seed, handoffs, faults, backends, durability, chosen, has_regions=regions, bulk=bulk)
    folder, passed = Path(tempfile.mkdtemp(prefix="chaos-")), False
    try:
        if mutants:
            passed = try_mutants(only or list(MUTATIONS), folder, click.echo)
        else:
            passed = _report(run_trial(plan, folder))
    finally:
        if passed:
            shutil.rmtree(folder)
        else:
            click.echo(f"The history, the logs and the servers' data are in {folder}")
    sys.exit(not passed)


def _choose(names: tuple[str, ...], possible: list[Kind]) -> tuple[Kind, ...]:
    chosen = []
    for name in names:
        if not (matches := [kind for kind in possible if name in (kind[0], ":".join(kind))]):
            known = ", ".join(map(":".join, dict.fromkeys(possible)))
            raise click.BadParameter(
                f"these servers and this durability have no {name}, only {known}", None, None, "--kind"
            )
        chosen += matches
    return tuple(chosen)


def _report(history: History) -> bool:
    facts = Facts(history)
    findings = judge(facts)
    click.echo(describe(facts, findings))
    return all(finding.passed for finding in findings.values())


if __name__ == "__main__":
    main()
