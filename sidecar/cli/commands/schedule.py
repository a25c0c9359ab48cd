"""sidecar schedule"""

from typing import Any, BinaryIO

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import Client, segment
from sidecar.cli.options import MOMENT, NAME, json_option, run_subcommand_or, url_option
from sidecar.cli.output import Failure, json_line, print_json, say, shortened
from sidecar.cli.payloads import as_json
from sidecar.cli.tables import print_table
from sidecar.core.formats.durations import describe_duration

_name_argument = click.argument("name", type=NAME)


@click.group("schedule", invoke_without_command=True)
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """Publish an event or submit a run at fixed times.

    Alone, this lists the schedules.

    \b
    Examples:
      sidecar schedule put nightly --cron '0 3 * * *' --timezone Europe/Berlin --run report.json
      sidecar schedule trigger nightly
    """
    run_subcommand_or(list_schedules, context, options)


@command.command("list")
@json_option
@url_option
def list_schedules(as_json: bool, url: str | None) -> None:
    """List schedules, with their last and next slots.

    \b
    Example:
      sidecar schedule list --json | jq -r '.schedules[].name'
    """
    schedules = Client.find(url).items("/v1/schedules", "schedules")
    if as_json:
        print_json({"schedules": list(schedules)})
    elif views := [msgspec.json.decode(schedule) for schedule in schedules]:
        rows = [(it["name"], _timing(it), _next(it), shortened(_last(it), 100)) for it in views]
        print_table(("name", "when", "next", "last"), rows)
    else:
        say("There are no schedules.")


@command.command("put")
@_name_argument
@click.option("--cron", metavar="LINE", help="Five fields, or @daily and the like.")
@click.option("--every", metavar="DURATION", help="At least 1s.")
@click.option("--timezone", metavar="ZONE", help="For --cron: an IANA name. Default: UTC.")
@click.option("--event", metavar="TYPE", help="Publish an event of this type.")
@click.option("--data", metavar="JSON", help="That event's data.")
@click.option("--run", type=click.File("rb"), help="Submit the run in this file; - is stdin.")
@click.option("--overlap", metavar="WHAT", help="While the last run goes on: skip (default), allow, queue or cancel.")
@click.option("--catch-up", metavar="WHICH", help="After a time with no sidecar: last (default), all or none.")
@json_option
@url_option
def put(
    name: str, event: str | None, data: str | None, run: BinaryIO | None, as_json: bool, url: str | None, **rest: str
) -> None:
    """Create or replace a schedule.

    \b
    Example:
      sidecar schedule put poll --every 5m --event feed.due --data '{"feed": "news"}'
    """
    if data is not None and not event:
        raise Failure("--data goes with --event.")
    body: dict[str, object] = {field: value for field, value in rest.items() if value is not None}
    if event:
        body["event"] = {"type": event} | ({} if data is None else {"data": _json("--data", data.encode())})
    if run:
        body["run"] = _json("--run", run.read())
    _show(Client.find(url).call("PUT", _path(name), body, into=Raw), as_json)


@command.command("show")
@_name_argument
@click.option("--after", type=MOMENT, metavar="TIME", help="Show the slots from this time, instead of from now.")
@json_option
@url_option
def show(name: str, after: str | None, as_json: bool, url: str | None) -> None:
    """Show a schedule, with its next five slots.

    \b
    Example:
      sidecar schedule show nightly --after 2030-03-29T00:00:00Z
    """
    _show(Client.find(url).call("GET", _path(name), into=Raw, query={"after": after}), as_json)


@command.command("trigger")
@_name_argument
@json_option
@url_option
def trigger(name: str, as_json: bool, url: str | None) -> None:
    """Fire a schedule now, and print the id of its event or run.

    \b
    Example:
      sidecar run show "$(sidecar schedule trigger nightly)"
    """
    firing = Client.find(url).call("POST", f"{_path(name)}/trigger", into=dict[str, Any])
    if as_json:
        print_json(firing)
    elif firing["outcome"] in ("fired", "queued"):
        say(firing["id"])
    if firing["outcome"] in ("skipped", "failed"):
        raise Failure(firing["error"] or "It was skipped, since its last run has not ended.")


@command.command("pause")
@_name_argument
@json_option
@url_option
def pause(name: str, as_json: bool, url: str | None) -> None:
    """Fire no more slots.

    \b
    Example:
      sidecar schedule pause nightly
    """
    _show(Client.find(url).call("POST", f"{_path(name)}/pause", into=Raw), as_json)


@command.command("resume")
@_name_argument
@json_option
@url_option
def resume(name: str, as_json: bool, url: str | None) -> None:
    """Go on with the next slot.

    \b
    Example:
      sidecar schedule resume nightly
    """
    _show(Client.find(url).call("POST", f"{_path(name)}/resume", into=Raw), as_json)


@command.command("delete")
@_name_argument
@url_option
def delete(name: str, url: str | None) -> None:
    """Remove a schedule. Its runs go on.

    \b
    Example:
      sidecar schedule delete nightly
    """
    Client.find(url).call("DELETE", _path(name), into=Raw)
    say(f"Deleted the schedule {name}.")


def _path(name: str) -> str:
    return f"/v1/schedules/{segment(name)}"


def _json(option: str, content: bytes) -> Raw:
    try:
        return as_json(content)
    except ValueError as error:
        raise Failure(f"{option} is not JSON: {error}") from None


def _show(document: Raw, is_json: bool) -> None:
    if is_json:
        print_json(document)
        return
    view, fields = msgspec.json.decode(document), msgspec.json.decode(document, type=dict[str, Raw])
    what = "run" if view["run"] else "event"
    say(f"Schedule {view['name']}: {_timing(view)}" + (", paused" if view["paused"] else ""))
    say(f"Its {what}: {shortened(json_line(fields[what]).decode().strip(), 200)}")
    say(f"Last: {_last(view)}")
    say("Next:")
    for slot in view["next"]:
        say(f"  {slot}")


def _timing(view: dict[str, Any]) -> str:
    return f"{view['cron']} ({view['timezone']})" if view["cron"] else f"every {describe_duration(view['every'])}"


def _next(view: dict[str, Any]) -> str:
    return "paused" if view["paused"] else next(iter(view["next"]), "never")


def _last(view: dict[str, Any]) -> str:
    last = view["last"]
    return f"{last['outcome']} {last['id']}" + (f": {last['error']}" if last["error"] else "") if last else "none yet"
