"""sidecar tenant"""

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import Client
from sidecar.cli.cost import Tenant, dollars, tenant_path
from sidecar.cli.options import DOLLARS, NAME, NUMBER, json_option, run_subcommand_or, url_option
from sidecar.cli.output import Failure, print_json, say
from sidecar.cli.payloads import present
from sidecar.cli.tables import print_table

_name_argument = click.argument("name", type=NAME)
_capped_option = click.option("--capped", is_flag=True, help="Only those that have reached their cap.")


@click.group("tenant", invoke_without_command=True)
@_capped_option
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """Show tenants, and set their weights and caps.

    Alone, this lists them. The tenant * holds the defaults.

    \b
    Examples:
      sidecar tenant set '*' --max-cost 20 --per day
      sidecar tenant show acme
    """
    run_subcommand_or(list_tenants, context, options)


@command.command("list")
@_capped_option
@json_option
@url_option
def list_tenants(capped: bool, as_json: bool, url: str | None) -> None:
    """List the tenants that have settings, work or spending.

    \b
    Example:
      sidecar tenant list --capped --json | jq -r '.tenants[].name'
    """
    documents = [it for it in Client.find(url).items("/v1/tenants", "tenants") if not capped or _read(it).capped]
    if as_json:
        print_json({"tenants": documents})
    elif documents:
        figures = ("weight", "backlog", "in flight", "spent")
        print_table(("tenant", *figures, "cap", "state"), (_row(_read(it)) for it in documents), right=figures)
    else:
        say("No tenant is capped." if capped else "There are no tenants.")


@command.command("show")
@_name_argument
@json_option
@url_option
def show(name: str, as_json: bool, url: str | None) -> None:
    """Show a tenant's settings, work and spending.

    \b
    Example:
      sidecar tenant show acme
    """
    _show(Client.find(url).call("GET", tenant_path(name), into=Raw), as_json)


@command.command("set")
@_name_argument
@click.option("--weight", type=NUMBER, help="Its share of the turns in a fair subscription.")
@click.option("--max-cost", type=DOLLARS, metavar="USD", help="The most that it may spend in a period.")
@click.option("--per", type=click.Choice(["day", "month"], case_sensitive=False), help="That period, in UTC.")
@click.option(
    "--unset",
    type=click.Choice(["weight", "max-cost"], case_sensitive=False),
    multiple=True,
    help="Put this setting back to the default. Repeatable.",
)
@json_option
@url_option
def set_settings(
    name: str,
    weight: float | None,
    max_cost: float | None,
    per: str | None,
    unset: tuple[str, ...],
    as_json: bool,
    url: str | None,
) -> None:
    """Change a tenant's weight or cap, and keep the rest.

    With a higher cap, a tenant that is capped goes on. A first cap needs --max-cost and --per. This reads the settings
    and then replaces them, so of two changes at the same moment, one may be lost.

    \b
    Example:
      sidecar tenant set acme --weight 2 --max-cost 500 --per month
    """
    changes, dropped = present(weight=weight), {it.replace("-", "_") for it in unset}
    cap = present(usd=max_cost, per=per)
    if not (changes or cap or dropped):
        raise Failure("Give --weight, --max-cost, --per or --unset.")
    if (changes and "weight" in dropped) or (cap and "max_cost" in dropped):
        raise Failure("A setting cannot be both given and in --unset.")
    client = Client.find(url)
    tenant = client.call("GET", tenant_path(name), into=Tenant)
    if cap:
        if not tenant.max_cost and len(cap) < 2:
            raise Failure(f"{name} has no cap yet, so give both --max-cost and --per.")
        changes["max_cost"] = (msgspec.structs.asdict(tenant.max_cost) if tenant.max_cost else {}) | cap
    kept = {field: value for field, value in tenant.own.items() if field not in dropped}
    _show(client.call("PUT", tenant_path(name), kept | changes, into=Raw), as_json)


@command.command("delete")
@_name_argument
@url_option
def delete(name: str, url: str | None) -> None:
    """Put a tenant back to the defaults.

    Its work and its data stay; `sidecar erase` removes those.

    \b
    Example:
      sidecar tenant delete acme
    """
    Client.find(url).call("DELETE", tenant_path(name), into=Raw)
    say(f"Deleted the settings of {name}. Its work and its data stay.")


def _read(document: Raw) -> Tenant:
    return msgspec.json.decode(document, type=Tenant)


def _row(it: Tenant) -> list[object]:
    state = "capped" if it.capped else "active"
    return [it.name, f"{it.weight:g}", it.backlog, it.in_flight, dollars(it.spent), it.max_cost or "-", state]


def _show(document: Raw, as_json: bool) -> None:
    if as_json:
        print_json(document)
        return
    it = _read(document)
    say(f"Tenant {it.name}: {it.backlog:,} queued, {it.in_flight:,} in flight.")
    for label, field, value in (("Weight", "weight", f"{it.weight:g}"), ("Cap", "max_cost", it.max_cost or "none")):
        say(f"{label}: {value}" + ("" if field in it.own else " (the default)"))
    say(f"Spent {'today' if it.max_cost and it.max_cost.per == 'day' else 'this month'}: {dollars(it.spent)}")
    if it.capped:
        say(f"Capped: its work waits for a higher --max-cost, or until {it.period_ends_at}.")
