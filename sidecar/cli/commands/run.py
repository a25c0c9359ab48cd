"""sidecar run"""

import os
import secrets
from collections.abc import Iterator
from itertools import chain, islice

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import Client, Outage, Unreachable, segment
from sidecar.cli.options import DOLLARS, LABEL, MOMENT, NAME, NAMES, forget_option, json_option, url_option
from sidecar.cli.output import Failure, note, plain, print_json, say
from sidecar.cli.payloads import as_text, present
from sidecar.cli.runs.caps import held_from_above
from sidecar.cli.runs.following import changes, until_ended
from sidecar.cli.runs.inputs import read_run, read_value
from sidecar.cli.runs.listing import HEADINGS, run_rows
from sidecar.cli.runs.models import CALL_SECONDS, Run, Snapshot, Task, run_path
from sidecar.cli.runs.said import Follower
from sidecar.cli.runs.wording import change_line, cost_line, headline
from sidecar.cli.tables import print_table
from sidecar.core.formats.limits import PAGE_ITEMS

_id_argument = click.argument("run_id", metavar="ID", type=NAME)
_all_option = click.option("--all", "unfold", is_flag=True, help="A row for every task, however many there are.")
_wait_option = click.option("--wait", is_flag=True, help="Wait for its end, then show it. Exits 1 unless it is done.")
_watch_option = click.option("--watch", is_flag=True, help="Follow it live until it ends. Exits 1 unless it is done.")


@click.group("run")
def command() -> None:
    """Submit, watch and steer graphs of tasks.

    A run is a graph: each task goes to a subscription once the tasks that it needs are done.

    \b
    Examples:
      sidecar run submit report.json --id r1 --watch
      sidecar run list --stalled
      sidecar run show r1
    """


@command.command("submit")
@click.argument("file")
@click.option("--id", "run_id", type=NAME, metavar="ID", help="Replaces the file's id. Default: a random one.")
@click.option("--tenant", type=NAME, help="The customer whom it is for. Replaces the file's.")
@click.option("--max-cost", type=DOLLARS, metavar="USD", help="Its cap, with its descendants. Replaces the file's.")
@_wait_option
@_watch_option
@_all_option
@json_option
@url_option
def submit(
    file: str, run_id: str | None, tenant: str | None, max_cost: float | None, url: str | None, **showing: bool
) -> None:
    """Start the run in FILE, which is JSON; - is stdin.

    Submitting the same run under the same id again starts nothing. Ctrl-C stops the waiting, and not the run.

    \b
    A file:
      {"input": {"topic": "tides"}, "deadline": "2h", "tasks": {
         "draft":   {"to": "writer"},
         "check":   {"to": "critic", "needs": ["draft"], "data": {"focus": "facts"}},
         "approve": {"manual": true, "needs": ["check"]}}}

    \b
    Examples:
      sidecar run submit report.json --id r1 --watch
      ./plan.py | sidecar run submit - --wait --json | jq .tasks.check.result
    """
    body = read_run(file, run_id) | present(tenant=tenant, max_cost=max_cost)
    _start(Client.find(url), "/v1/runs", body, **showing)


@command.command("fork")
@_id_argument
@click.option("--from", "starts", type=NAMES, metavar="TASK,...", multiple=True, help="Work these afresh.")
@click.option("--id", "new_id", type=NAME, metavar="ID", help="The new run's id. Default: a random one.")
@click.option("--input", "new_input", metavar="DATA", help="Another input: JSON if it parses, else text. - is stdin.")
@_wait_option
@_watch_option
@_all_option
@json_option
@url_option
def fork(
    run_id: str,
    starts: tuple[list[str], ...],
    new_id: str | None,
    new_input: str | None,
    url: str | None,
    **showing: bool,
) -> None:
    """Start a new run from this one, which stays as it is.

    The tasks in --from, undone ones and all after them are worked afresh. Other done tasks keep their results.

    \b
    Example:
      sidecar run fork r1 --from merge --id r2 --input '{"tone": "dry"}' --watch
    """
    body: dict[str, object] = {"id": new_id or secrets.token_hex(8), "from": list(chain(*starts))}
    if new_input is not None:
        body["input"] = read_value(new_input, "--input")
    _start(Client.find(url), f"{run_path(run_id)}/fork", body, **showing)


@command.command("show")
@_id_argument
@_watch_option
@_all_option
@json_option
@url_option
def show(run_id: str, watch: bool, unfold: bool, as_json: bool, url: str | None) -> None:
    """Draw a run's graph, with each task's state.

    A task's row is joined to the lines of those that it needs. Large fan-outs and long chains are folded, with their
    failed and running tasks kept in sight. The results are in --json.

    TIME is how long a task has been ready or running, or took. --watch may miss a state that passes quickly.

    \b
    Examples:
      sidecar run show r1 --watch
      sidecar run show r1 --json | jq .tasks.draft.result
    """
    client = Client.find(url)
    snapshot = Snapshot.of(client.call("GET", run_path(run_id), into=Raw, timeout=CALL_SECONDS))
    if watch:
        _require_done(run_id, _watch(client, snapshot, not unfold, as_json).state)
    elif as_json:
        print_json(snapshot.document)
    else:
        from sidecar.cli.runs import screen  # late, so that --json and --help do not pay for it

        screen.show(snapshot.run, not unfold)
        for line in held_from_above(client, snapshot.run):
            say(line)


@command.command("output")
@_id_argument
@click.option("--task", type=NAME, help="Only what this task says.")
@json_option
@url_option
def output(run_id: str, task: str | None, as_json: bool, url: str | None) -> None:
    """Print what a run's workers say, as they say it.

    It starts at the beginning, ends with the run, and exits 1 unless that is done. Who is speaking goes to stderr.

    \b
    Examples:
      sidecar run output r1
      sidecar run output r1 --task draft > draft.txt
    """
    client = Client.find(url)
    if task:  # a mistyped name would otherwise pass for a task that says nothing
        client.call("GET", f"{run_path(run_id)}/tasks/{segment(task)}", into=Raw, timeout=CALL_SECONDS)
    follower = Follower(client, run_id, task)
    if as_json:
        follower.print_json()
    else:
        follower.print_text()
    _require_done(run_id, follower.state)


@command.command("list")
@click.option("--state", type=click.Choice(["running", "done", "failed", "cancelled"], case_sensitive=False))
@click.option("--stalled", is_flag=True, help="Only runs that the watchdog has found stuck.")
@click.option("--capped", is_flag=True, help="Only runs that have reached their cap.")
@click.option("--tenant", type=NAME, help="Only this tenant's.")
@click.option(
    "--label", "labels", type=LABEL, metavar="NAME:VALUE", multiple=True, help="Only runs with it. Repeatable."
)
@click.option("--parent", type=NAME, metavar="ID", help="Only this run's children.")
@click.option("--since", type=MOMENT, metavar="WHEN", help="Created then or later: an RFC 3339 time, or 2h for 2h ago.")
@click.option("--until", type=MOMENT, metavar="WHEN", help="Created before then.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=PAGE_ITEMS, metavar="N", help="Default: 100.")
@json_option
@url_option
def list_runs(
    stalled: bool,
    capped: bool,
    labels: tuple[str, ...],
    limit: int,
    as_json: bool,
    url: str | None,
    **filters: str | None,
) -> None:
    """List runs, newest first.

    \b
    Examples:
      sidecar run list --state failed --label customer:acme --since 7d
      sidecar run list --stalled --json | jq '.runs[] | {id, stalled}'
    """
    flags = {"stalled": "true" if stalled else None, "capped": "true" if capped else None}
    query = {**filters, **flags, "label": labels or None}
    found = Client.find(url).items("/v1/runs", "runs", **query)
    runs = list(islice(found, limit))
    if as_json:
        print_json({"runs": runs})
    elif runs:
        print_table(HEADINGS, (row for run in runs for row in run_rows(run)))
    else:
        say(f"There are no {'such ' if any(query.values()) else ''}runs.")
    if next(found, None) is not None:
        note("There are more; raise --limit to see them.")


# So that a negative amount is refused as an amount, and not as an unknown option.
@command.command("cap", context_settings={"ignore_unknown_options": True})
@_id_argument
@click.argument("usd", type=DOLLARS)
@json_option
@url_option
def cap(run_id: str, usd: float, as_json: bool, url: str | None) -> None:
    """Set the most that a run and its descendants may cost.

    With a higher cap, a run that is capped goes on from where it was.

    \b
    Example:
      sidecar run cap r1 12.50
    """
    document = Client.find(url).call("PATCH", run_path(run_id), {"max_cost": usd}, into=Raw, timeout=CALL_SECONDS)
    run = Snapshot.of(document).run
    if as_json:
        print_json(document)
    else:
        say(f"{cost_line(run)}." + (" It is still capped." if run.is_held_by_cap else ""))
    if run.regions_pending:
        note(f"The cap may not be in force in {', '.join(run.regions_pending)} until the link there has healed.")


@command.command("cancel")
@_id_argument
@json_option
@url_option
def cancel(run_id: str, as_json: bool, url: str | None) -> None:
    """Cancel a run, and take back its unfinished tasks.

    \b
    Example:
      sidecar run cancel r1
    """
    _steer(run_id, "cancel", None, as_json, url)


@command.command("retry")
@_id_argument
@click.argument("tasks", metavar="[TASK]...", type=NAME, nargs=-1)
@forget_option
@json_option
@url_option
def retry(run_id: str, tasks: tuple[str, ...], forget: str | None, as_json: bool, url: str | None) -> None:
    """Run the failed and skipped tasks again.

    With TASK, only those failed tasks, and what was skipped for them. Tasks that are done keep their results.

    \b
    Examples:
      sidecar run retry r1 && sidecar run show r1 --watch
      sidecar run retry r1 facts style --forget calls
    """
    _steer(run_id, "retry", present(tasks=tasks or None, forget=forget) or None, as_json, url)


@command.command("resolve")
@_id_argument
@click.argument("task", type=NAME)
@click.option(
    "--outcome",
    type=click.Choice(["done", "failed"], case_sensitive=False),
    help="Default: failed with --error, else done.",
)
@click.option("--result", metavar="DATA", help="For the tasks that need it: JSON if it parses, else text. - is stdin.")
@click.option("--error", metavar="TEXT", help="Why it has failed.")
@click.option("--by", type=NAME, metavar="PERSON", help="Who has decided, for the task and the audit trail.")
@json_option
@url_option
def resolve(
    run_id: str,
    task: str,
    outcome: str | None,
    result: str | None,
    error: str | None,
    by: str | None,
    as_json: bool,
    url: str | None,
) -> None:
    """Approve, reject or repair a ready or running task.

    \b
    Examples:
      sidecar run resolve r1 approve --result '{"note": "ship it"}' --by "$USER"
      sidecar run resolve r1 approve --outcome failed --error 'The figures are out of date.'
    """
    outcome = outcome or ("done" if error is None else "failed")
    if (error if outcome == "done" else result) is not None:
        raise Failure("--result goes with --outcome done, and --error with --outcome failed.")
    body = {
        "outcome": outcome,
        "result": None if result is None else read_value(result, "--result"),
        "error": error and as_text(os.fsencode(error), "--error"),
        **present(by=by),  # an older sidecar refuses the field
    }
    client = Client.find(url)
    reply = client.exchange("POST", f"{run_path(run_id)}/tasks/{segment(task)}/resolve", body, timeout=CALL_SECONDS)
    if as_json:
        print_json(client.accept(reply, Raw))
    else:
        say(change_line(task, client.accept(reply, Task)))


def _start(
    client: Client, path: str, body: dict[str, object], *, wait: bool, watch: bool, unfold: bool, as_json: bool
) -> None:
    try:
        reply = client.exchange("POST", path, body, timeout=CALL_SECONDS)
        snapshot = Snapshot.of(client.accept(reply, Raw))
    except Unreachable:
        raise
    except Outage as outage:
        advice = f"To repeat this without starting it twice, use --id {plain(Raw(msgspec.json.encode(body['id'])))}"
        raise Failure(f"{outage.message} {advice}") from outage
    outcome = f"{'Submitted' if reply.status == 201 else 'Duplicate: already submitted'} run {snapshot.run.id}"
    if wait or watch:
        note(outcome)
        snapshot = snapshot if watch else until_ended(client, snapshot)
        _require_done(snapshot.run.id, _watch(client, snapshot, not unfold, as_json).state)
    elif as_json:
        print_json(snapshot.document)
    else:
        say(outcome)


def _steer(run_id: str, verb: str, body: object, as_json: bool, url: str | None) -> None:
    document = Client.find(url).call("POST", f"{run_path(run_id)}/{verb}", body, into=Raw, timeout=CALL_SECONDS)
    if as_json:
        print_json(document)
    else:
        say(headline(Snapshot.of(document).run))


def _watch(client: Client, first: Snapshot, fold: bool, as_json: bool) -> Run:
    """Returns the run as it ended."""
    snapshots = changes(client, first)
    if as_json:
        return _print_changes(snapshots)
    from sidecar.cli.runs import screen  # late, so that --json and --help do not pay for it

    return screen.watch((snapshot.run for snapshot in snapshots), fold)


def _print_changes(snapshots: Iterator[Snapshot]) -> Run:
    last = next(snapshots)
    print_json(last.document)
    for snapshot in snapshots:
        if snapshot.run != last.run:
            print_json(snapshot.document)
        last = snapshot
    return last.run


def _require_done(run_id: str, state: str) -> None:
    if state != "done":
        raise Failure(f"Run {run_id} {'was cancelled' if state == 'cancelled' else 'has failed'}.")
