"""What the chart renders, run for real. Each test plays the kubelet's part in the kubelet's order."""

import asyncio
import copy

import nats
import pytest
import redis

from tests.harness.waiting import eventually
from tests.shipping.charts import EVERYTHING

pytestmark = pytest.mark.tools

SECRETS = {"farm": {"key": "farm-key", "webhook": "farm-hook"}, "writer": {"token": "first"}}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def start_backend(node, name):
    server = node.pod("StatefulSet", f"demo-sidecar-{name}").containers[name].start()
    await eventually(lambda: server.passes("readiness"))
    return server


async def test_the_default_install_answers_a_ping_on_backends_that_need_a_login(helm, node):
    node.apply(helm.render())
    pod = node.pod("Deployment", "demo-echo")
    sidecar, api = pod.containers["sidecar"].start(), node.client(pod.ports["7400"])
    await start_backend(node, "nats")
    await start_backend(node, "redis")

    assert await sidecar.hook("postStart") == 0
    assert (await api.status("echo"))["types"] == ["ping"]
    assert await sidecar.passes("startup")
    agent = pod.containers["agent"].start()
    await api.publish("ping")
    await eventually(lambda: api.events(types="pong"))

    # The artifacts' bucket is the largest reservation, and the audit index the last.
    (await api.post("/v1/artifacts", b"a file")).ok()
    url = f"nats://127.0.0.1:{node.ports['4222']}"
    connection = await nats.connect(url, token=node.secrets["demo-sidecar-trial"]["nats-token"])
    await connection.jetstream().add_stream(name="as_large_as_the_index", max_bytes=2**29)
    await connection.close()

    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(url, allow_reconnect=False)
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", node.ports["6379"]) as stranger:
        stranger.ping()
    assert [await agent.stop(), await sidecar.stop()] == [0, 0]


async def test_an_outage_fails_no_probe_but_the_optional_one_and_the_ingress_needs_only_nats(helm, node):
    values = copy.deepcopy(EVERYTHING)
    values["sidecar"]["startWaitSeconds"] = 1
    values["trial"] = {"existingSecret": "logins"}
    # NATS would read this token as a size, if it were not quoted.
    node.apply(helm.render(values), logins={"nats-token": "1k-token", "redis-password": "a password"}, **SECRETS)
    echo, writer, ingress, public = (
        node.pod("Deployment", f"demo-{name}").containers["sidecar"].start()
        for name in ("echo", "writer", "sidecar-ingress", "sidecar-public")
    )

    assert await echo.hook("postStart") == 0
    for sidecar in (echo, writer, ingress):
        await eventually(lambda sidecar=sidecar: sidecar.passes("startup"), 60)
        assert await sidecar.passes("liveness")
    assert "readinessProbe" not in echo.spec
    assert not await writer.passes("readiness")
    assert not await ingress.passes("readiness")

    await start_backend(node, "nats")
    store = await start_backend(node, "redis")
    await eventually(lambda: writer.passes("readiness"))
    await eventually(lambda: ingress.passes("readiness"))
    monitor = node.objects["PodMonitor", "demo-sidecar-metrics"]["spec"]["podMetricsEndpoints"][0]
    assert b"sidecar_ready" in (await node.client(writer.port(monitor["port"])).get(monitor["path"])).body

    await store.stop()
    await node.client(writer.port("sidecar-ops")).until_closed()
    assert not await writer.passes("readiness")
    assert [await sidecar.passes("liveness") for sidecar in (echo, writer, ingress)] == [True] * 3
    hooks = node.client(ingress.port("hooks"))
    assert (await hooks.post("/hooks/farm", {"n": 1}, headers=bearer("wrong"))).status == 401
    assert (await hooks.post("/hooks/farm", {"n": 1}, headers=bearer("farm-hook"))).status == 202

    store.start()
    api = node.client(echo.pod.ports["7400"])
    await api.until_ready()
    (event,) = await eventually(lambda: api.events(types="sidecar.webhook.farm"))
    assert event["data"] == {"n": 1}

    await eventually(lambda: public.passes("readiness"))
    (await api.post("/v1/runs", {"id": "r1", "tasks": {"a": {"manual": True}}})).ok()
    link = (await api.post("/v1/runs/r1/links")).ok()
    assert link["url"] == "https://agents.example" + link["path"]
    (await node.client(public.port("public")).get(link["path"], headers={"Origin": "https://app.example"})).ok()


async def test_a_plain_sidecar_takes_a_rotated_secret_and_outlives_the_last_ack(helm, node):
    node.apply(helm.render(EVERYTHING), **SECRETS)
    pod = node.pod("Deployment", "demo-writer")
    sidecar = pod.containers["sidecar"].start()
    await start_backend(node, "nats")
    await start_backend(node, "redis")
    assert await sidecar.hook("postStart") == 0
    api = node.client(pod.ports["7400"], headers=bearer("second"))
    assert (await api.get("/v1/events")).status == 401

    async def is_admitted():
        return (await api.get("/v1/events")).status == 200

    node.secrets["writer"] = {"token": "second"}
    sidecar.mount()
    await eventually(is_admitted)
    await api.publish("draft.wanted")
    delivery = await api.take("writer")

    assert await sidecar.hook("preStop") == 0
    stopping = asyncio.create_task(sidecar.stop())
    await api.until_closed("shutting down")
    await asyncio.sleep(1.5)  # an agent that works on for longer than lingerSeconds
    assert await sidecar.passes("liveness")
    assert len((await api.ack(delivery, emit=[{"type": "draft.done"}]))["emitted"]) == 1
    assert await stopping == 0
