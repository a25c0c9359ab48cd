"""Options and value types that several commands share."""

import math
from collections.abc import Callable
from contextlib import suppress

import click

from sidecar.cli.output import Failure
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.names import check_name, check_reference, shown
from sidecar.core.formats.patterns import check_own_type, check_pattern
from sidecar.core.formats.times import parse_moment


class _Checked(click.ParamType):  # type: ignore[type-arg]
    """Fails with one line, where click's own types add the usage text."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except ValueError as error:
            where = param.opts[-1] if isinstance(param, click.Option) else self.name.upper()
            raise Failure(f"{where}: {error}") from None


def _patterns(text: str) -> list[str]:
    return [check_pattern(pattern.strip()) for pattern in text.split(",")]


def _names(text: str) -> list[str]:
    return [check_name(name.strip()) for name in text.split(",")]


def _label(text: str) -> str:
    # The API would take an empty one for no filter at all.
    if ":" not in text:
        raise ValueError(f"{shown(text)} is not NAME:VALUE")
    return text


def _moment(text: str) -> str:
    parse_moment(text)
    return text


def _number(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:  # JSON would turn the others into null, which unsets
            return float(text)
    raise ValueError(f"{shown(text)} is not a number of 0 or more, such as 12.5")


DOLLARS = _Checked("usd", lambda text: _number(text.strip().removeprefix("$")))
DURATION = _Checked("duration", parse_duration)
LABEL = _Checked("label", _label)
MOMENT = _Checked("when", _moment)
NAME = _Checked("name", check_name)
NAMES = _Checked("names", _names)
NUMBER = _Checked("number", _number)
PATTERN = _Checked("pattern", check_pattern)
REFERENCE = _Checked("name", check_reference)
OWN_TYPE = _Checked("type", check_own_type)

url_option = click.option(
    "--url", metavar="URL", help="http://HOST:PORT or unix:PATH. Default: SIDECAR_URL, else http://127.0.0.1:7400."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
forget_option = click.option(
    "--forget",
    type=click.Choice(["last", "none", "calls", "all"], case_sensitive=False),
    help="Which recorded model calls are made again; all is steps too. Default: last.",
)


def types_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--types",
        type=_Checked("patterns", _patterns),
        metavar="T,...",
        multiple=True,
        callback=lambda _context, _option, lists: [pattern for patterns in lists for pattern in patterns],
        help=help,
    )


def run_subcommand_or(default: click.Command, context: click.Context, options: dict[str, object]) -> None:
    """The body of a group that works alone too. Its options count on either side of a subcommand's name."""
    if context.invoked_subcommand is None:
        context.invoke(default, **options)
    else:
        context.default_map = {context.invoked_subcommand: {name: it for name, it in options.items() if it}}
