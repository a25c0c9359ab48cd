"""Sends made-up requests to a sidecar. FUZZ_SEED and FUZZ_CASES make a different or a longer run."""

import asyncio
import json
import os
from contextlib import suppress

import requests
import schemathesis

from sidecar.core.formats.fields import Wait
from tests.api.openapi.contract import CALLS, DOCUMENT, check_reply
from tests.api.openapi.stage import SHORT_WAIT, Stage
from tests.work.jobs.calls import signed

SEED = int(os.environ.get("FUZZ_SEED", 1))
CASES = int(os.environ.get("FUZZ_CASES", 2))  # for each operation, and four times that with a body
TAGS = [tag["name"] for tag in DOCUMENT["tags"]]

_SCHEMA = schemathesis.openapi.from_dict(json.loads(json.dumps(DOCUMENT)))
_WAITS = ("wait", "next", "sidecar-wait")
_URLS = ("url", "status_url")
# Made-up values for these would end every call at "not found".
_REFERENCES = ("id", "token", "ticket", "provider", "subscription", "kind")


def tamed(value, own_url, name=""):
    """With no wait that is long, and no URL but the test's own."""
    if isinstance(value, dict):
        return {key: tamed(item, own_url, str(key).lower()) for key, item in value.items()}
    if isinstance(value, list):
        return [tamed(item, own_url, name) for item in value]
    if name in _URLS and isinstance(value, str):
        return own_url
    with suppress(ValueError):
        if name in _WAITS and Wait.parse(value) > SHORT_WAIT:
            return str(SHORT_WAIT)
    return value


def aimed(value, example):
    if isinstance(value, list) and isinstance(example, list):
        return [aimed(item, example[0]) for item in value]
    if isinstance(value, dict) and isinstance(example, dict):
        return value | {name: example[name] for name in _REFERENCES if name in value and name in example}
    return value


def send(session, case, base_url, is_webhook):
    """The status, headers and body. A stream is left once it has begun."""
    request = session.prepare_request(requests.Request(**case.as_transport_kwargs(base_url=base_url)))
    assert request.url.startswith(base_url + "/")
    if is_webhook and isinstance(request.body, bytes):
        request.headers.update(signed(request.body))
    with session.send(request, stream=True, allow_redirects=False, timeout=30) as reply:
        is_stream = reply.headers.get("Content-Type") == "text/event-stream"
        return reply.status_code, reply.headers, b"" if is_stream else reply.content


async def barrage(sidecar, own_url, tag, make_up):
    """Check the reply to each case of `make_up(call, operation, count)`, and return the statuses that were seen."""
    statuses = set()
    with requests.Session() as session:
        session.trust_env = False
        for call in [call for call in CALLS if call.spec["tags"] == [tag]]:
            is_webhook, count = "servers" in call.spec, CASES * (4 if "requestBody" in call.spec else 1)
            cases = await asyncio.to_thread(make_up, call, _SCHEMA[call.path][call.method], count)
            for number, case in enumerate(cases):
                if is_aimed := number % 4 != 3:
                    stage = await Stage(sidecar).set_for(call)
                    case.path_parameters = stage.real(call.examples("path"))
                    case.body = aimed(case.body, stage.real(call.bodies()["usual"]))
                    case.query = aimed(case.query, stage.real(call.examples("query")))
                case.query, case.body = tamed(case.query, own_url), tamed(case.body, own_url)
                case.headers = tamed(dict(case.headers or {}), own_url)
                base_url = sidecar.ingress if is_webhook else sidecar.url

                status, headers, body = await asyncio.to_thread(send, session, case, base_url, is_webhook)

                assert status < 500, (str(call), case.path_parameters, case.query, case.headers, case.body, body)
                statuses.add(status)
                # A made-up path may lead to another route, and what is not HTTP reaches none.
                if is_aimed and not (status == 400 and headers["Content-Type"].startswith("text/plain")):
                    check_reply(call, status, headers, body)
    return statuses
