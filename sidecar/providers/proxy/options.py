"""What a caller asks of the proxy, in `Sidecar-*` headers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from multidict import MultiMapping

from sidecar.api.params import checked, parse_flag
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.fields import Duration, Name, OwnType, Priority, Timeout, Wait
from sidecar.core.formats.names import unknown
from sidecar.core.formats.tenants import TenantName
from sidecar.core.formats.traceparents import traceparent_in
from sidecar.providers.settings import ProviderSettings
from sidecar.work.jobs.models import OnTimeout

T = TypeVar("T")

_MOST_BUDGETS = 8

_JOB_HEADERS: dict[str, tuple[str, Callable[[str], object]]] = {
    "Sidecar-Job-Run": ("run", Name.parse),
    "Sidecar-Job-Type": ("type", OwnType.parse),
    "Sidecar-Job-Sla": ("sla", Duration.parse),
    "Sidecar-Job-Deadline": ("deadline", Timeout.parse),
    "Sidecar-Job-On-Timeout": ("on_timeout", OnTimeout.parse),
}


class Options(NamedTuple):
    budgets: list[str]
    run: str | None
    tenant: str | None
    priority: Priority
    wait: Wait
    job: dict[str, Any] | None  # fields of a `JobRequest`; None if no job is to be registered
    traceparent: str | None


class Under(NamedTuple):
    """The delivery that a call is under."""

    delivery: str
    step: str | None
    has_output: bool


def read_under(
    headers: Mapping[str, str], delivery: str | None = None, step: str | None = None, has_output: bool = False
) -> Under | None:
    """`delivery`, `step` and `has_output` are those of the path."""
    if flag := headers.get("Sidecar-Output", "").strip():
        has_output = checked("The Sidecar-Output header", parse_flag, flag)
    in_header = headers.get("Sidecar-Delivery", "").strip()
    if delivery and in_header and delivery != in_header:
        raise InvalidRequest("The path and the Sidecar-Delivery header name different deliveries.")
    if not (delivery := delivery or in_header):
        if has_output:
            raise InvalidRequest("The Sidecar-Output header needs a call under a delivery. Send Sidecar-Delivery too.")
        return None
    if name := headers.get("Sidecar-Step", "").strip():
        step = checked("The Sidecar-Step header", Name.parse, name)
    return Under(delivery, step and str(step), has_output)


def named_budgets(headers: MultiMapping[str]) -> list[str]:
    return _budget_names(headers.getall("Sidecar-Budget", []))


def listed_budgets(value: str) -> list[str]:
    """Most clients join a repeated header with commas. A name may have those too, so it is first tried whole."""
    return _budget_names(value.split(","))


def _budget_names(values: list[str]) -> list[str]:
    names = list(dict.fromkeys(filter(None, map(str.strip, values))))
    if len(names) > _MOST_BUDGETS:
        raise InvalidRequest(f"The Sidecar-Budget header may name {_MOST_BUDGETS} budgets, not {len(names)}.")
    return [str(checked("The Sidecar-Budget header", Name.parse, name)) for name in names]


def read_options(headers: MultiMapping[str], settings: ProviderSettings) -> Options:
    def read(name: str, parse: Callable[[str], T], default: T) -> T:
        value = headers.get(name, "").strip()
        return checked(f"The {name} header", parse, value) if value else default

    job = {}
    for name in [name.title() for name in headers if name.lower().startswith("sidecar-job-")]:
        if name not in _JOB_HEADERS:
            raise InvalidRequest(unknown("header", name, _JOB_HEADERS))
        field, parse = _JOB_HEADERS[name]
        job[field] = read(name, parse, None)
    if job and "Sidecar-Job" not in headers:
        raise InvalidRequest("The Sidecar-Job-* headers need 'Sidecar-Job: true'.")
    budgets = named_budgets(headers)
    if settings.budget and (settings.always_take_budget or not budgets):
        budgets.append(str(settings.budget))
    run, tenant = read("Sidecar-Run", Name.parse, None), read("Sidecar-Tenant", TenantName.parse, None)
    return Options(
        budgets,
        run and str(run),
        tenant and str(tenant),
        read("Sidecar-Priority", Priority.parse, Priority(5)),
        read("Sidecar-Wait", Wait.parse, settings.budget_wait),
        job if read("Sidecar-Job", parse_flag, False) else None,
        traceparent_in(headers),
    )
