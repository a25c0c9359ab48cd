"""`sidecar work --proxy`"""

import json
import shlex
import sys

import pytest

from tests.harness.fleet import SIDECAR
from tests.harness.waiting import eventually
from tests.providers.proxy.standin import StandIn

TOKEN = "a-token-that-is-long-enough"
UNSET = dict.fromkeys(("OPENAI_API_KEY", "OPENAI_API_BASE", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "")


@pytest.fixture
async def upstream():
    async with StandIn() as upstream:
        yield upstream


@pytest.fixture
async def start(fleet, bare_cli, upstream):
    async def start(**settings):
        usual = {"base_url": upstream.url, "api_key": "the-providers-key"}
        providers = {kind: {"kind": kind, **usual} for kind in ("openai", "anthropic", "gemini")}
        providers["versioned"] = {"kind": "openai", **usual, "base_url": f"{upstream.url}/api/v1"}
        providers["keyless"] = {"kind": "openai", "base_url": upstream.url}
        providers["hooks"] = {"kind": "generic"}
        sidecar = await fleet.start(providers=json.dumps(providers), **settings)
        bare_cli.variables |= UNSET | {"SIDECAR_URL": sidecar.url, "SIDECAR_API_TOKEN": settings.get("api_token", "")}
        await sidecar.subscribe(backoff={"initial": 0.01})
        return sidecar

    return start


async def variables_of(cli, sidecar, *options, **own):
    await sidecar.publish()
    count = len(await sidecar.events(types="seen"))
    worker = await cli.start("work", "work", "--emit", "seen", *options, "--", "env", **own)
    await worker.says("acked")
    await worker.stop()

    async def emitted():
        return (await sidecar.events(types="seen"))[count:]

    (event,) = await eventually(emitted)
    return dict(line.partition("=")[::2] for line in event["data"].splitlines())


async def test_each_kind_gets_its_own_variables(start, bare_cli, upstream):
    sidecar = await start(api_token=TOKEN)
    options = ["--proxy", "openai", "--proxy", "anthropic", "--proxy", "gemini", "--url", f"{sidecar.url[7:]}/"]
    own = {"OPENAI_API_BASE": "stale", "GOOGLE_API_KEY": "own", "HTTP_PROXY": "set", "no_proxy": "a"}

    seen = await variables_of(bare_cli, sidecar, *options, **own)

    proxy = f"{sidecar.url}/v1/deliveries/{seen['SIDECAR_DELIVERY']}/proxy"
    assert seen["SIDECAR_URL"] == sidecar.url
    assert seen["OPENAI_BASE_URL"] == seen["OPENAI_API_BASE"] == f"{proxy}/openai/v1"
    assert (seen["ANTHROPIC_BASE_URL"], seen["GOOGLE_GEMINI_BASE_URL"]) == (f"{proxy}/anthropic", f"{proxy}/gemini")
    assert seen["NO_PROXY"] == seen["no_proxy"] == "a,127.0.0.1"

    # The key opens nothing but the proxy under its own delivery, which is over.
    (key,) = {seen[f"{it}_API_KEY"] for it in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE")}
    assert TOKEN not in key
    await sidecar.publish()
    own, other = (f"/v1/deliveries/{it}" for it in (seen["SIDECAR_DELIVERY"], (await sidecar.take())["id"]))
    headers = {"Authorization": f"Bearer {key}"}
    (await sidecar.get(f"{own}/proxy/openai/v1/models", headers=headers)).problem(409, "delivery_lost")
    for path in (own, f"{own}/steps/a", f"{other}/proxy/openai/v1/models", "/v1/proxy/openai/v1/models"):
        (await sidecar.get(path, headers=headers)).problem(401)
    assert not upstream.seen


async def test_a_version_is_not_doubled_and_an_own_key_stays_only_where_it_is_needed(start, bare_cli):
    sidecar = await start()
    seen = await variables_of(bare_cli, sidecar, "--proxy", "versioned", OPENAI_API_KEY="own")
    assert (seen["OPENAI_BASE_URL"].rpartition("/")[2], seen["OPENAI_API_KEY"]) == ("versioned", "sidecar")
    seen = await variables_of(bare_cli, sidecar, "--proxy", "keyless", OPENAI_API_KEY="own")
    assert seen["OPENAI_API_KEY"] == "own"


async def test_a_provider_that_cannot_be_reached_is_an_error_at_the_start(start, bare_cli, tmp_path):
    sidecar = await start(api_token=TOKEN)
    for options, complaint in (
        (["--proxy", "opnai"], "no provider 'opnai', only openai"),
        (["--proxy", "hooks"], "no 'base_url'"),
        (["--proxy", "openai", "--proxy", "versioned"], "both set OPENAI_BASE_URL"),
        (["--proxy", "keyless"], "OPENAI_API_KEY cannot hold both"),
        (["--proxy", "openai", "--url", f"unix:{tmp_path}/socket"], "cannot name a Unix socket"),
    ):
        assert complaint in await bare_cli.fails("work", "new", *options, "--", "true", OPENAI_API_KEY="own")
    (await sidecar.get("/v1/subscriptions/new")).problem(404)


ASKS = """
import http.client, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
api = http.client.HTTPConnection(url.netloc)
key = os.environ["OPENAI_API_KEY"]
api.request("POST", f"{url.path}/chat/completions?key={key}", "{}", {"Authorization": f"Bearer {key}"})
reply = api.getresponse()
assert b"hello" in reply.read()
print("replayed" if reply.getheader("Sidecar-Replayed") else "sent", file=sys.stderr)
"""


async def test_only_a_deliberate_failure_forgets_a_call_and_a_step_keeps_its_own(
    fleet, start, bare_cli, upstream, tmp_path
):
    sidecar = await start(api_token=TOKEN)
    await sidecar.subscribe(max_attempts=50, backoff={"initial": "10m", "max": "10m"})
    await sidecar.publish()
    ask, step = shlex.join([sys.executable, "-S", "-c", ASKS]), shlex.join([*map(str, SIDECAR), "step"])
    script, said = tmp_path / "script", []

    async def attempts(*scripts, timeout="1h"):
        """One attempt with each. Returns what the worker wrote."""
        worker = None
        for number, text in enumerate(scripts):
            script.write_text(text)
            await fleet.advance("20m")
            worker = worker or await bare_cli.start(
                "work", "work", "--proxy", "openai", "--timeout", timeout, "--", "sh", script
            )
            await eventually(lambda: worker.err.count("acked") > number, 60)  # noqa: B023
        await worker.stop()
        said.extend(line.rpartition(" | ")[2] for line in worker.err.splitlines() if " | " in line)
        return worker.err

    # The step's call equals the other, which is first made when the step is skipped.
    await attempts(f"{step} tool -- {ask}; kill -9 $$", f"{ask}; kill -9 $$", f"{ask}; exit 143")
    for _ in range(20):  # on a busy machine, a command may time out before its call
        assert "timed out" in await attempts(f"{ask}; sleep 600", timeout="1s")
        if len(said) > 3:
            break
    assert ") acked" in await attempts(f"{ask}; exit 1", ask)

    assert said == ["sent", "sent", "replayed", "replayed", "replayed", "sent"]
    calls = [(it.target, it.headers["Authorization"]) for it in upstream.seen]
    assert calls == [("/v1/chat/completions", "Bearer the-providers-key")] * 3
