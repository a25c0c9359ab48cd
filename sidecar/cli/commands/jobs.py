"""sidecar jobs"""

import sys
from typing import Any

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import TIMEOUT_SECONDS, Client, segment
from sidecar.cli.options import NAME, json_option, run_subcommand_or, url_option
from sidecar.cli.output import counted, json_line, print_json, say, shortened
from sidecar.cli.tables import print_table, rough_duration, seconds_until
from sidecar.core.formats.limits import WAIT_SECONDS

_provider_option = click.option("-p", "--provider", type=NAME, help="Only this provider's jobs.")
_run_option = click.option("--run", type=NAME, help="Only this run's jobs.")
_state_option = click.option(
    "--state", type=click.Choice(["open", "ended"], case_sensitive=False), help="Only open jobs, or only ended ones."
)


@click.group("jobs", invoke_without_command=True)
@_provider_option
@_state_option
@_run_option
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """List or show the jobs that run at providers.

    Alone, this lists them, with what their last poll found.

    \b
    Examples:
      sidecar jobs --state open
      sidecar jobs show openai batch_abc --wait
    """
    run_subcommand_or(list_jobs, context, options)


@command.command("list")
@_provider_option
@_state_option
@_run_option
@json_option
@url_option
def list_jobs(as_json: bool, url: str | None, **filters: str | None) -> None:
    """List jobs, oldest first.

    \b
    Example:
      sidecar jobs list --provider openai --state open
    """
    jobs = Client.find(url).items("/v1/jobs", "jobs", **filters)
    if as_json:
        print_json({"jobs": list(jobs)})
    elif rows := [_row(msgspec.json.decode(job)) for job in jobs]:
        print_table(("provider", "id", "kind", "state", "age", "polls", "next poll", "run", "remarks"), rows)
    else:
        say("There are no such jobs." if any(filters.values()) else "There are no jobs.")


@command.command("show")
@click.argument("provider", type=NAME)
@click.argument("job_id", metavar="ID", type=NAME)
@click.option("--wait", is_flag=True, help="Wait for its end, and exit 1 unless it has succeeded.")
@json_option
@url_option
def show(provider: str, job_id: str, wait: bool, as_json: bool, url: str | None) -> None:
    """Show one job, with what the provider said at its end.

    \b
    Example:
      sidecar jobs show openai batch_abc --wait --json | jq .payload
    """
    client, path = Client.find(url), f"/v1/jobs/{segment(provider)}/{segment(job_id)}"
    query = {"wait": WAIT_SECONDS if wait else None}
    while True:
        document = client.call("GET", path, into=Raw, query=query, timeout=wait * WAIT_SECONDS + TIMEOUT_SECONDS)
        fields = msgspec.json.decode(document, type=dict[str, Raw])
        payload = fields.pop("payload")
        job = {name: msgspec.json.decode(value) for name, value in fields.items()}
        if job["outcome"] or not wait:
            break
    if as_json:
        print_json(document)
    else:
        _describe(job, payload)
    sys.exit(1 if wait and job["outcome"] != "succeeded" else 0)


def _describe(job: dict[str, Any], payload: Raw) -> None:
    say(f"Job {job['id']} of {job['provider']} ({job['kind']}): {_state(job)}")
    say(f"Registered by {job['agent']} at {job['created_at']}" + (f", in the run {job['run']}" if job["run"] else ""))
    say(f"Polled {counted(job['polls'], 'time')}" + (f"; next in {_next_poll(job)}" if job["next_poll_at"] else ""))
    if remarks := _remarks(job):
        say(remarks)
    if job["outcome"]:
        say(f"Ended at {job['ended_at']}, with the payload:")
        say(f"  {json_line(payload).decode().strip()}")
    else:
        say(f"Its deadline is {job['deadline_at']}; then: {job['on_timeout']}")


def _state(job: dict[str, Any]) -> str:
    if job["outcome"]:
        return f"{job['outcome']} (by {job['via']})"
    return ("overdue" if job["overdue"] else "open") + (f" ({job['status']})" if job["status"] else "")


def _next_poll(job: dict[str, Any]) -> str:
    return rough_duration(seconds_until(job["next_poll_at"])) if job["next_poll_at"] else "-"


def _remarks(job: dict[str, Any]) -> str:
    if job["failed_items"]:
        return f"{counted(job['failed_items'], 'item')} failed"
    return str(job["error"]["message"]) if job["error"] else ""


def _row(job: dict[str, Any]) -> list[object]:
    age = rough_duration(-seconds_until(job["created_at"]))
    facts = [job["provider"], job["id"], job["kind"], _state(job), age, job["polls"], _next_poll(job)]
    return [*facts, job["run"] or "-", shortened(_remarks(job), 80)]
