"""The parts of small, made-up histories."""

from dataclasses import replace
from datetime import UTC, datetime

from chaos.checks import CHECKS
from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.history import Call, History, outcome_of


def judged(check, *calls):
    finding = Finding()
    CHECKS[check](Facts(History(calls)), finding)
    return finding


def call(op, reply=None, at=0, until=None, status=200, **args):
    return Call(op, args, "agent", at, at if until is None else until, outcome_of(status), [status], reply)


def note(op, *items, at=0, **args):
    return Call(op, {"items": list(items), **args}, "agent", at, at, "acknowledged")


def logged(id, sequence=1, kind="chaos.plain", data=None):
    event = {"type": kind, "id": id, "sequence": f"{sequence:016}", "subject": "s", "cause": "cause", "data": data}
    return note("logged", event)


def delivered(event, fence, subscription="plain", at=0, sequence=1, way="poll", tie=None, **more):
    item = {"subscription": subscription, "event": event, "sequence": sequence, "fence": fence, "expires_at": at + 3}
    return note("delivered", item | more, at=at, way=way, tie=tie)


def ack(fence, at=0, status=200):
    return call("ack", [200] if status == 200 else {"code": "delivery_lost"}, at, status=status, fences=[fence])


def within(region, *calls):
    return [replace(it, region=region) for it in calls]


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def grant(token, fence, at, name="single"):
    return call("acquire", {"token": token, "fence": fence, "expires_at": moment(at + 1)}, at, name=name)
