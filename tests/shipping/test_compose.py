import asyncio
import json
import re
from pathlib import Path

import pytest

from sidecar.cli.local.ports import HOST, free_port
from tests.harness.waiting import eventually
from tests.shipping.node import ENTRYPOINT
from tests.shipping.programs import ROOT, run

pytestmark = pytest.mark.tools


async def test_the_compose_files_commands_make_a_handoff(node):
    config = run("docker-compose", "-f", ROOT / "docker/compose.yaml", "config", "--format", "json")
    services = json.loads(config)["services"]
    nats, redis = node.ports["4222"], node.ports["6379"]
    assert [name for name, service in services.items() if "ports" in service] == []
    build = services["counter-sidecar"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()

    (mount,) = [it for it in services["nats"]["volumes"] if it["type"] == "bind"]
    (node.folder / "nats.conf").write_text(Path(mount["source"]).read_text().replace("/data", str(node.folder)))
    paths = {mount["target"]: node.folder / "nats.conf", "/data": node.folder}
    for name, place in (("nats", ["--addr", HOST, "--port", nats]), ("redis", ["--bind", HOST, "--port", redis])):
        node.spawn([str(paths.get(word, word)) for word in services[name]["command"] + place], {})

    pairs = []
    for agent in (services["counter"], services["reporter"]):
        name = agent["network_mode"].removeprefix("service:")
        assert agent["depends_on"][name]["condition"] == "service_healthy"
        port = free_port()
        variables = {
            variable: re.sub(r"//\w+:(\d+)", lambda found: f"//{HOST}:{node.ports[found[1]]}", value)
            for variable, value in services[name]["environment"].items()
        }
        variables |= {"SIDECAR_LISTEN": f"{HOST}:{port}", "SIDECAR_OPS_LISTEN": f"{HOST}:{free_port()}"}
        node.spawn([*ENTRYPOINT, "serve"], variables)
        pairs.append((agent, services[name], variables, node.client(port)))
    for agent, sidecar, variables, api in pairs:
        await api.until_ready()
        assert await asyncio.to_thread(node.spawn(sidecar["healthcheck"]["test"][1:], variables).wait) == 0
        node.spawn(ENTRYPOINT + agent["command"], {"SIDECAR_URL": api.url})

    await api.publish("note.written", data={"text": "one two three"})

    (report,) = await eventually(lambda: api.events(types="note.reported"), 30)
    assert report["data"] == {"report": "The note has 3 words."}
    assert (await api.get("/v1/namespace")).ok()["durability"] == "journal"
