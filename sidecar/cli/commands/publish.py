"""sidecar publish"""

import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import Client, Outage, Refused, Unreachable
from sidecar.cli.options import MOMENT, NAME, REFERENCE, json_option, url_option
from sidecar.cli.output import Failure, counted, print_json, say
from sidecar.cli.payloads import as_json, read_payload
from sidecar.core.formats.limits import BATCH_ITEMS, REQUEST_BYTES
from sidecar.core.formats.names import shown

_RETRY_SECONDS = 5.0
_PAUSE_SECONDS = 0.5

_Event = dict[str, object]
_Receipt = dict[str, object]


@click.command("publish")
@click.argument("event_type", metavar="[TYPE]", required=False)
@click.argument("data", required=False)
@click.option("-d", "--data", "data_option", metavar="DATA", help="The same as the DATA argument.")
@click.option("--text", is_flag=True, help="Send DATA as text, even if it looks like JSON.")
@click.option("-f", "--file", metavar="PATH", help="Read whole events: one, an array, or one a line. - is stdin.")
@click.option("--id", "event_id", type=NAME, metavar="ID", help="A repeat with the same id is suppressed.")
@click.option("--subject", type=REFERENCE, help="What the event is about.")
@click.option("--run", type=NAME, help="The run that it belongs to.")
@click.option("--tenant", type=NAME, help="The customer whom it is for.")
@click.option("--source", type=REFERENCE, help="Who it is from. Default: the sidecar's agent.")
@click.option("--priority", type=click.IntRange(0, 9), metavar="0-9", help="9 is dispatched first. Default: 5.")
@click.option(
    "--notbefore", type=MOMENT, help="Delay its dispatch: a duration such as 10m, an RFC 3339 time or a Unix time."
)
@click.option("-x", "--ext", multiple=True, metavar="NAME=VALUE", help="Another attribute, as text. May be repeated.")
@json_option
@url_option
def command(
    event_type: str | None,
    data: str | None,
    data_option: str | None,
    text: bool,
    file: str | None,
    event_id: str | None,
    ext: tuple[str, ...],
    as_json: bool,
    url: str | None,
    **named: str | int | None,
) -> None:
    """Publish an event, or the events in a file.

    DATA is JSON if it parses, else text; - reads it from stdin. While the sidecar answers 503 the call is repeated for
    5 s under the same id, so the event is never logged twice.

    With --file (or - alone), the options fill in what an event leaves out, and --id ID numbers the events of a list
    ID-0, ID-1 and so on.

    A list goes in batches of 500, each checked whole. If the call fails, or a backlog is full, the error names the --id
    with which a repeat is safe.

    \b
    Examples:
      sidecar publish research.done '{"sources": 12}' --id q-17
      git log -1 | sidecar publish commit.made - --ext branch=main
      sidecar publish report.due --notbefore 10m --priority 8
      sidecar publish --file events.json
    """
    if data is not None and data_option is not None:
        raise Failure("Give the data once: as an argument, or with --data.")
    data = data_option if data is None else data
    if event_type == "-" and file is None:
        event_type, file = None, "-"
    if (event_type is None) == (file is None) or (file is not None and data is not None):
        raise Failure("Give either a TYPE and its DATA, or whole events with --file. See `sidecar publish --help`.")

    client = Client.find(url)
    if file is not None:
        events, is_list = _read_events(file)
    else:
        events, is_list = [{"type": event_type} | ({} if data is None else {"data": _read_data(data, text)})], False
    key = event_id or secrets.token_hex(16)
    defaults = {name: value for name, value in named.items() if value is not None} | dict(map(_attribute, ext))
    documents = [
        _encode({"id": f"{key}-{index}" if is_list else key} | defaults | event) for index, event in enumerate(events)
    ]

    receipts = _publish(client, documents, is_list, key)
    if as_json:
        print_json({"events": receipts} if is_list else receipts[0])
        return
    for receipt in receipts:
        verb = "Duplicate: already published" if receipt["duplicate"] else "Published"
        say(f"{verb} {receipt['id']} at sequence {receipt['sequence']}")


def _attribute(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise Failure(f"--ext: {shown(pair)} is not NAME=VALUE")
    return name, value


def _read_data(argument: str, is_text: bool) -> Raw | str:
    try:
        payload = read_payload(argument, is_text)
    except ValueError as error:
        raise Failure(f"The data is not valid JSON: {error}. To send it as text, add --text.") from None
    return payload if isinstance(payload, Raw) else payload.decode(errors="surrogateescape")


def _read_events(path: str) -> tuple[list[_Event], bool]:
    """The events, and whether they came as a list."""
    where = "The input" if path == "-" else path
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}") from None
    try:
        documents, is_list = _split(content)
        events = [msgspec.json.decode(document, type=dict[str, Raw]) for document in documents]
    except msgspec.DecodeError:
        raise Failure(f"{where} has an event that is not a JSON object.") from None
    except ValueError as error:
        raise Failure(f"{where} is not valid JSON: {error}.") from None
    # A null id would let the sidecar pick a new one at each retry.
    return [{name: it for name, it in event.items() if (name, it) != ("id", Raw(b"null"))} for event in events], is_list


def _split(content: bytes) -> tuple[list[Raw], bool]:
    try:
        document = as_json(content)
    except ValueError as error:
        documents = []
        for number, line in enumerate(content.splitlines(), start=1):
            try:
                documents += [as_json(line)] if line.strip() else []
            except ValueError as line_error:
                raise (ValueError(f"line {number}: {line_error}") if documents else error) from None
        return documents, True
    if bytes(document).startswith(b"["):
        return msgspec.json.decode(document, type=list[Raw]), True
    return [document], False


def _encode(event: _Event) -> Raw:
    try:
        return Raw(msgspec.json.encode(event))
    except UnicodeEncodeError:
        raise Failure("The event's data and attributes must be UTF-8 text.") from None


def _publish(client: Client, documents: list[Raw], is_list: bool, key: str) -> list[_Receipt]:
    receipts: list[_Receipt] = []
    try:
        if not is_list:
            return [msgspec.json.decode(_post(client, documents[0]), type=_Receipt)]
        for batch in _batches(documents):
            receipts += msgspec.json.decode(_post(client, batch))["events"]
    except (Outage, Refused) as error:
        message = error.message
        if is_full := isinstance(error, Refused) and error.code == "backlog_full":
            message += " `sidecar status` shows what holds it back."
        if not receipts and isinstance(error, Refused | Unreachable):
            raise Failure(f"Not published. {message}" if is_full else message) from error
        progress = f"After {counted(len(receipts), 'event')} had been published: " if receipts else ""
        advice = f"To repeat this without publishing anything twice, use --id {key}"
        raise Failure(f"{progress}{message} {advice}") from error
    return receipts


def _batches(documents: list[Raw]) -> Iterator[list[Raw]]:
    batch: list[Raw] = []
    size = 1
    for document in documents:
        if batch and (len(batch) == BATCH_ITEMS or size + len(document) + 1 > REQUEST_BYTES):
            yield batch
            batch, size = [], 1
        batch.append(document)
        size += len(document) + 1
    if batch:
        yield batch


def _post(client: Client, body: object) -> Raw:
    deadline = time.monotonic() + _RETRY_SECONDS
    in_doubt = False
    while True:
        try:
            return client.call("POST", "/v1/events", body, into=Raw)
        except Outage as outage:
            in_doubt = in_doubt or not isinstance(outage, Unreachable)
            if not in_doubt:
                raise
            if time.monotonic() >= deadline:
                raise Outage(outage.message) from outage
        time.sleep(_PAUSE_SECONDS)
