"""sidecar dead"""

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client, segment
from sidecar.cli.options import NAME, forget_option, json_option, run_subcommand_or, url_option
from sidecar.cli.output import Failure, counted, json_line, plain_fields, print_json, say, shortened
from sidecar.cli.payloads import present
from sidecar.cli.tables import print_table, rough_duration, seconds_until
from sidecar.core.formats.names import shown

# Retrying a subscription's letters is one call, however many there are.
_RETRY_ALL_SECONDS = 600

_subscription_option = click.option("-s", "--subscription", type=NAME, help="Only this subscription's dead letters.")


class _Letter(Struct):
    id: str
    subscription: str
    event: Raw
    attempts: int
    died_at: str
    error: str | None = None


class _Retried(Struct):
    retried: int


@click.group("dead", invoke_without_command=True)
@_subscription_option
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """List, show, retry or drop dead letters.

    A dead letter is an event that a subscription has given up on. Alone, this lists them.

    \b
    Examples:
      sidecar dead
      sidecar dead show 17
      sidecar dead retry --subscription writer
    """
    run_subcommand_or(list_letters, context, options)


@command.command("list")
@_subscription_option
@json_option
@url_option
def list_letters(subscription: str | None, as_json: bool, url: str | None) -> None:
    """List dead letters, oldest first.

    \b
    Example:
      sidecar dead list --subscription writer
    """
    letters = Client.find(url).items("/v1/dead", "dead", subscription=subscription)
    if as_json:
        print_json({"dead": list(letters)})
    elif rows := list(map(_row, letters)):
        print_table(("id", "subscription", "type", "event", "attempts", "age", "error"), rows)
    else:
        say("There are no dead letters.")


@command.command("show")
@click.argument("letter_id", metavar="ID", type=NAME)
@json_option
@url_option
def show(letter_id: str, as_json: bool, url: str | None) -> None:
    """Show one dead letter, with its whole error and event.

    \b
    Example:
      sidecar dead show 17 --json | jq .event.data
    """
    for document in Client.find(url).items("/v1/dead", "dead"):
        letter = msgspec.json.decode(document, type=_Letter)
        if letter.id == letter_id:
            break
    else:
        raise Failure(f"There is no dead letter {shown(letter_id)}; `sidecar dead` lists them.")
    if as_json:
        print_json(document)
        return
    say(f"Dead letter {letter.id} of {letter.subscription}")
    say(f"Given up at {letter.died_at}, after {counted(letter.attempts, 'attempt')}")
    say("Error:")
    for line in (letter.error or "(none given)").splitlines():
        say(f"  {line}")
    say("Event:")
    say(f"  {json_line(letter.event).decode().strip()}")


@command.command("retry")
@click.argument("letter_ids", metavar="[ID]...", type=NAME, nargs=-1)
@click.option("-s", "--subscription", type=NAME, help="Retry all of this subscription's dead letters.")
@forget_option
@json_option
@url_option
def retry(
    letter_ids: tuple[str, ...], subscription: str | None, forget: str | None, as_json: bool, url: str | None
) -> None:
    """Dispatch dead letters afresh, each to its own subscription only.

    \b
    Examples:
      sidecar dead retry 17 18
      sidecar dead retry --subscription writer
    """
    if bool(letter_ids) == bool(subscription):
        raise Failure("Give either the ids of dead letters or --subscription.")
    client = Client.find(url)
    if subscription:
        body = present(subscription=subscription, forget=forget)
        count = client.call("POST", "/v1/dead/retry", body, into=_Retried, timeout=_RETRY_ALL_SECONDS).retried
    else:
        count = _for_each(client, letter_ids, "POST", "/retry", present(forget=forget) or None)
    if as_json:
        print_json({"retried": count})
    else:
        say(f"Retried {counted(count, 'dead letter')}.")


@command.command("drop")
@click.argument("letter_ids", metavar="ID...", type=NAME, nargs=-1, required=True)
@json_option
@url_option
def drop(letter_ids: tuple[str, ...], as_json: bool, url: str | None) -> None:
    """Delete dead letters for good.

    \b
    Example:
      sidecar dead drop 17
    """
    count = _for_each(Client.find(url), letter_ids, "DELETE")
    if as_json:
        print_json({"dropped": count})
    else:
        say(f"Dropped {counted(count, 'dead letter')}.")


def _for_each(client: Client, letter_ids: tuple[str, ...], method: str, suffix: str = "", body: object = None) -> int:
    distinct = dict.fromkeys(letter_ids)
    for done, letter_id in enumerate(distinct):
        try:
            client.call(method, f"/v1/dead/{segment(letter_id)}{suffix}", body, into=Raw)
        except Failure as failure:
            if done:
                raise Failure(f"Stopped at {letter_id}, with those before it done: {failure.message}") from failure
            raise
    return len(distinct)


def _row(document: Raw) -> list[object]:
    it = msgspec.json.decode(document, type=_Letter)
    event = plain_fields(it.event)
    # A traceback names its cause last.
    error = shortened((it.error or "").strip().rpartition("\n")[2], 80)
    age = rough_duration(-seconds_until(it.died_at))
    return [it.id, it.subscription, event["type"], event.get("id", "-"), it.attempts, age, error]
