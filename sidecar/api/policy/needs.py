"""The rights that each route needs. One that is not listed is for a full operator, or for a viewer if it only reads."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from aiohttp import web
from msgspec import Raw

from sidecar.api.http.requests import Query, read_json
from sidecar.api.policy.models import MANUAL, Duty
from sidecar.core.formats.models import decode
from sidecar.core.formats.patterns import check_pattern
from sidecar.messaging.queues.models import SubscriptionSettings
from sidecar.work.jobs.models import JobRequest, job_in_an_ack
from sidecar.work.runs.models import RunRequest, TaskRequest, tasks_in_an_ack
from sidecar.work.state.writes import writes_in_an_ack

_USUAL_TASK_TYPE = TaskRequest().type


class Need(NamedTuple):
    right: str  # a field of the policy; or "delivery", for the subscription that a delivery is of
    name: str


Rule = Callable[[web.Request], Awaitable[Iterable[Need]]]


def _fixed(*needs: Need) -> Rule:
    async def rule(request: web.Request) -> Iterable[Need]:
        return needs

    return rule


def _operator(duty: Duty) -> Rule:
    return _fixed(Need("operator", duty))


def _named(right: str) -> Rule:
    async def rule(request: web.Request) -> Iterable[Need]:
        return [Need(right, request.match_info["name"])]

    return rule


def _given(**names: str | None) -> list[Need]:
    return [Need(right, name) for right, name in names.items() if name]


async def _read_log(request: web.Request) -> Iterable[Need]:
    types = Query(request, *request.query).items("types", check_pattern)
    return [Need("read", pattern) for pattern in types or [">"]]


async def _subscribe(request: web.Request) -> Iterable[Need]:
    settings = decode(SubscriptionSettings, await read_json(request))
    own = _given(subscriptions=request.match_info["name"], budgets=settings.budget)
    return [*own, *(Need("read", pattern) for pattern in settings.types)]


async def _ack_all(request: web.Request) -> Iterable[Need]:
    """Each ack's own delivery is checked as it is settled."""
    return _given(subscriptions=Query(request, *request.query).name("subscription"))


async def _submit(request: web.Request) -> Iterable[Need]:
    return _of_tasks(decode(RunRequest, await read_json(request)).tasks)


async def _register(request: web.Request) -> Iterable[Need]:
    return _of_job(decode(JobRequest, await read_json(request)))


async def _proxy(request: web.Request) -> Iterable[Need]:
    budget, job_type = (request.headers.get(name, "").strip() for name in ("Sidecar-Budget", "Sidecar-Job-Type"))
    return _given(providers=request.match_info["name"], budgets=budget, publish=job_type)


def _of_tasks(tasks: Mapping[str, TaskRequest]) -> Iterator[Need]:
    for task in tasks.values():
        yield Need("tasks", task.to or MANUAL)
        if task.type != _USUAL_TASK_TYPE:
            yield Need("publish", task.type)


def _of_job(job: JobRequest) -> Iterable[Need]:
    return _given(providers=job.provider, publish=job.type)


# By the field of an ack. Its `emit` goes through the publish steps.
IN_AN_ACK: dict[str, Callable[[Raw], Iterable[Need]]] = {
    "state": lambda value: [Need("spaces", write.space) for write in writes_in_an_ack(value)],
    "tasks": lambda value: _of_tasks(tasks_in_an_ack(value)),
    "job": lambda value: _of_job(job_in_an_ack(value)),
}

_ANYONE = _fixed()
_LISTS: list[tuple[Rule, str]] = [
    # Events and deliveries are checked further in, where callbacks and the watchdog pass too.
    (_ANYONE, "POST events"),
    (_named("delivery"), "POST deliveries/{name}/ack, POST deliveries/{name}/nack, POST deliveries/{name}/extend"),
    (_ack_all, "POST acks"),
    # A run's id, and an artifact's URL, are what it takes.
    (_ANYONE, "GET runs/{name}, GET runs/{name}/tasks/{task}, GET artifacts/{sha}"),
    (_ANYONE, "GET schemas, GET schemas/{type}, GET schemas/{type}/{version}"),
    (_read_log, "GET events"),
    (_subscribe, "PUT subscriptions/{name}"),
    (
        _named("subscriptions"),
        "POST subscriptions/{name}/next, GET subscriptions/{name}/stream, GET subscriptions/{name}",
    ),
    (_submit, "POST runs"),
    (_named("leases"), "POST leases/{name}, POST leases/{name}/renew, POST leases/{name}/release"),
    (_named("leases"), "GET leases/{name}, GET leases/{name}/hold"),
    (_named("once"), "POST once/{name}, POST once/{name}/done, POST once/{name}/release, GET once/{name}"),
    (_named("budgets"), "POST budgets/{name}/take, POST budgets/{name}/settle, GET budgets/{name}"),
    (_named("spaces"), "PUT state/{name}/{key}, PATCH state/{name}/{key}, DELETE state/{name}/{key}"),
    (_named("read_spaces"), "GET state/{name}/{key}, GET state/{name}/{key}/history, GET state/{name}"),
    (_named("read_spaces"), "GET watch/{name}, GET spaces/{name}"),
    (_register, "POST jobs"),
    (_named("providers"), "GET jobs/{name}/{id}"),
    (_proxy, "* proxy/{name}, * proxy/{name}/{path}"),
    (_fixed(Need("artifacts", "upload")), "POST artifacts"),
    (_operator(Duty.SUBSCRIPTIONS), "POST subscriptions/{name}/{verb}, DELETE subscriptions/{name}"),
    (_operator(Duty.DEAD), "GET dead, POST dead/retry, POST dead/{name}/retry, DELETE dead/{name}"),
    (_operator(Duty.LEASES), "DELETE leases/{name}"),
    (_operator(Duty.BUDGETS), "PUT budgets/{name}, DELETE budgets/{name}"),
    (_operator(Duty.BUDGETS), "POST budgets/{name}/pause, POST budgets/{name}/resume"),
    (_operator(Duty.SPACES), "PUT spaces/{name}"),
    (_operator(Duty.SCHEMAS), "PUT schemas/{type}/{version}"),
    (_operator(Duty.RUNS), "GET approvals, POST runs/{name}/{verb}, POST runs/{name}/tasks/{task}/resolve"),
    (_operator(Duty.RECOVERY), "GET recovery, POST recovery"),
]
RULES = {route.replace(" ", " /v1/"): rule for rule, listed in _LISTS for route in listed.split(", ")}
# They are GETs, but a viewer must not take work or a lock.
_TAKING = ("GET /v1/subscriptions/{name}/stream", "GET /v1/leases/{name}/hold")


def only_reads(route: str) -> bool:
    return route.startswith("GET ") and route not in _TAKING


def rule_for(route: str) -> Rule:
    return RULES.get(route) or _operator(Duty.VIEW if only_reads(route) else Duty.ALL)
