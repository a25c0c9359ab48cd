"""Each operation needs the rights that it needed in the release, and no other right will do."""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from tests.harness.client import Client
from tests.harness.fleet import clean_environment, running_from, setting_waits
from tests.release.differences import assert_none, lost
from tests.release.operations import Request, with_provider
from tests.release.pairs import pair_of, sidecar_metrics
from tests.release.releases import SCRIPTS

FIELDS = ("publish", "read", "subscriptions", "tasks", "leases", "once", "budgets", "spaces", "read_spaces")
DUTIES = ("view", "subscriptions", "dead", "leases", "budgets", "spaces", "schemas", "runs", "recovery")
RIGHTS = frozenset({*FIELDS, "providers", "artifacts", *(f"operator:{duty}" for duty in DUTIES)})


def policy(rights):
    fields = {"operator": []}
    for right in sorted(rights):
        if right.startswith("operator:"):
            fields["operator"].append(right.removeprefix("operator:"))
        else:
            fields[right] = {"artifacts": True, "publish": [">"], "read": [">"]}.get(right, ["*"])
    return json.dumps({"*": fields})


def lacking(reply):
    """The right that a reply asks for, if any."""
    if reply.status != 403 or "right" not in reply.json:
        return None
    right = reply.json["right"]
    return f"operator:{re.search(r'allow .(.+). under', reply.json['detail'])[1]}" if right == "operator" else right


@pytest.fixture
async def holding(own_fleet, release, provider):
    """Gives a released and a current sidecar that have just these rights."""
    environment, pipe = clean_environment(**running_from(release.tree)), asyncio.subprocess.PIPE
    code = f"{setting_waits(is_release=True)}\n{(SCRIPTS / 'host.py').read_text()}"
    host = await asyncio.create_subprocess_exec(sys.executable, "-c", code, env=environment, stdin=pipe, stdout=pipe)
    started = {}

    async def sidecars(rights):
        if rights not in started:
            settings = {"nats_url": own_fleet.nats.url, "redis_url": own_fleet.redis.url, "policies": policy(rights)}
            settings["providers"] = with_provider(provider)["providers"]
            host.stdin.write(json.dumps(settings | {"namespace": "test-released"}).encode() + b"\n")
            current = await own_fleet.start(namespace="test-current", **settings)
            url = (await host.stdout.readline()).decode().strip()
            assert url, "the released sidecar did not start"
            started[rights] = Client(url), current
            stack.push_async_callback(started[rights][0].session.close)
        return started[rights]

    async with AsyncExitStack() as stack:
        stack.push_async_callback(host.wait)
        stack.callback(host.kill)
        yield sidecars


def cases(operations):
    """Every example, and requests whose rights depend on a field, a parameter or a header."""
    for it in operations.values():
        if it.tag != "webhooks":
            yield from ((it, name, request) for name, request in it.requests().items())
        if it.method == "GET":
            yield it, "HEAD", it.usual.but(method="HEAD")
    job = {"provider": "openai", "id": "batch_42", "kind": "batch"}
    acks = {
        "nothing": {},
        "nulls": dict.fromkeys(("emit", "state", "tasks", "job", "artifacts", "result")),
        "result": {"result": 1},
        "artifacts": {"artifacts": ["s3://a/b"]},
        "emit": {"emit": [{"type": "a.b"}]},
        "state": {"state": [{"space": "plans", "key": "k", "value": 1}]},
        "a task": {"tasks": {"more": {"to": "critic"}}},
        "a manual task": {"tasks": {"more": {"manual": True}}},
        "a task with a type": {"tasks": {"more": {"to": "critic", "type": "a.b"}}},
        "a job": {"job": job},
        "a job with a type": {"job": job | {"type": "a.b"}},
    }
    one, many = operations["ack"], operations["ackMany"]
    for name, body in acks.items():
        yield one, name, one.usual.but(body=body, query=())
        yield many, name, many.usual.but(body=[body | one.usual.variables], query=())
    job_headers = {"Sidecar-Job": "true", "Sidecar-Job-Type": "a.b"}
    for id, name, changes in [
        ("readEvents", "every type", {"query": ()}),
        ("publish", "binary", {"headers": {"ce-type": "a.b"}}),
        ("putSubscription", "a budget", {"body": {"budget": "models"}}),
        ("submitRun", "a type", {"body": {"tasks": {"a": {"to": "writer", "type": "a.b"}}}}),
        ("registerJob", "a type", {"body": job | {"type": "a.b"}}),
        ("putKey", "a lease", {"body": {"value": 1, "lease": {"name": "report", "token": "none"}}}),
        ("acquireLease", "a delivery", {"body": {"delivery": "0" * 32}}),
        ("proxyPost", "a budget", {"headers": {"Sidecar-Budget": "models"}}),
        ("proxyPost", "a job", {"headers": job_headers}),
        ("proxyGet", "no path", {"path": "/v1/proxy/{provider}"}),
    ]:
        yield operations[id], name, operations[id].usual.but(**changes)
    yield operations["live"], "the dashboard", Request("GET", "/ui")


async def test_each_operation_needs_the_rights_that_it_needed(own_fleet, release, provider, holding):
    pair = await pair_of(own_fleet, release, provider)
    asked_for = set()

    async def attempt(rights, name):
        """The right that the release asks for, if any."""
        nonlocal stages
        stages = stages or await pair.stages(operation)
        label = f"{operation.id}, {example}, with {name}"
        old, new = await pair.compare(label, stages, request, await holding(rights))
        if operation.id == "ackMany" and old.status == new.status == 200:
            (was,), (now,) = old.json["acks"], new.json["acks"]
            if any(was.get(key) != now.get(key) for key in ("status", "code", "right", "detail")):
                pair.differences.append(f"{label}: was {was}, is {now}")
            old = replace(old, status=was["status"], body=json.dumps(was).encode())
        # A delivery that has ended needs no right, and a held lease is freed only some time after the hang-up.
        if min(old.status, new.status) < 300 and (operation.tag == "deliveries" or operation.id == "holdLease"):
            stages = None
        return lacking(old) if old.body else None

    for operation, example, request in cases(pair.operations):  # noqa: B007
        stages, needed = None, frozenset()
        while right := await attempt(needed, sorted(needed) or "no right"):
            assert right not in needed, (operation.id, example, right)
            needed |= {right}
        await attempt(frozenset({"operator:view"}), "view")
        for right in sorted(needed):
            await attempt(RIGHTS - {right, "operator:view"}, f"all but {right}")
        await attempt(frozenset({"operator:*"}), "every duty")
        asked_for |= needed
    old, new = [(await sidecar_metrics(it))["sidecar_calls_forbidden"] for it in await holding(frozenset())]

    assert_none([*pair.differences, *lost(old, new, "metrics / sidecar_calls_forbidden")])
    assert old["labels"]
    assert asked_for == RIGHTS
