"""A sidecar's own clock decides nothing."""

import json
import re
import time
from email.utils import formatdate

import pytest

from sidecar.cli.doctor.examination import examine
from sidecar.cli.local.servers import free_port
from sidecar.core.formats.times import parse_time
from sidecar.providers.retry_after import retry_after
from tests.harness.waiting import eventually
from tests.work.jobs.calls import SECRET, post, signed

real_time = time.time


@pytest.fixture(params=[-900, 900], ids=["slow", "fast"], autouse=True)
def skewed(request, monkeypatch):
    """The backends are other processes, so theirs stay right."""
    monkeypatch.setattr(time, "time", lambda: real_time() + request.param)


async def test_a_delay_an_events_time_and_a_start_follow_the_namespaces_clock(fleet, sidecar):
    await sidecar.publish(id="delayed", notbefore="10m")
    await sidecar.publish(id="due")
    await sidecar.subscribe(start="5m")

    assert await sidecar.work_off() == ["due"]
    assert parse_time((await sidecar.events())[1]["time"]) == pytest.approx(real_time(), abs=60)
    (agent,) = (await sidecar.get("/v1/agents")).ok()["agents"]
    assert parse_time(agent["instances"][0]["started_at"]) == pytest.approx(real_time(), abs=60)
    await fleet.advance("10m1s")
    assert (await sidecar.take())["event"]["id"] == "delayed"


async def test_a_sidecar_that_has_never_reached_redis_goes_by_nats(fleet, sidecar):
    await sidecar.subscribe()
    cut_off = await fleet.start(ready=False, redis_url=f"redis://127.0.0.1:{free_port()}")
    await cut_off.until_closed("Redis")

    await cut_off.publish(notbefore="10m")

    assert parse_time((await sidecar.events())[0]["notbefore"]) == pytest.approx(real_time() + 600, abs=60)


@pytest.mark.parametrize("only_ingress", [{}, {"redis_url": "", "listen": "off"}], ids=["whole", "ingress only"])
async def test_a_webhooks_age_is_judged_by_the_namespaces_clock(fleet, sidecar, only_ingress):
    providers = json.dumps({"openai": {"kind": "openai", "webhook_secret": SECRET}})
    ingress = await fleet.start(ready=False, ingress_listen="127.0.0.1:0", providers=providers, **only_ingress)
    await eventually(lambda: not ingress.daemon.kernel.gate.log_fault)
    url, body = f"http://{ingress.daemon.ingress_address}/hooks/openai", b'{"id": "evt_1"}'

    assert [(await post(url, body, signed(body, age=age))).status for age in (0, 900, -900)] == [202, 401, 401]


async def test_the_doctor_names_the_skew(fleet):
    found = [str(it) for group in await examine(fleet.variables("agent")) for it in group.all]

    assert any(re.search(r"Its clock is (899|900)\.\d s (ahead of|behind) this machine", it) for it in found)


def test_a_date_to_retry_after_counts_from_the_time_that_is_given():
    assert retry_after({"Retry-After": formatdate(1_800_000_030, usegmt=True)}, 1_800_000_000) == 30
