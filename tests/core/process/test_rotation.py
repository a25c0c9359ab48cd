import ssl

import aiohttp
import pytest
import trustme

from sidecar.core import timing
from tests.core.process.test_backends import issue
from tests.harness.waiting import eventually
from tests.work.jobs import calls
from tests.work.jobs.provider import standing_in


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(timing, "SECRET_CHECK_SECONDS", 0.05)


async def until_status(status, call):
    async def matches():
        return (await call()).status == status

    await eventually(matches)


async def test_the_api_token_is_replaced_but_never_by_nothing(fleet, tmp_path, caplog):
    token = tmp_path / "token"
    token.write_text("old")
    sidecar = await fleet.start(api_token_file=token)

    def call(presented):
        return sidecar.get("/v1/agents", headers={"Authorization": f"Bearer {presented}"})

    token.write_text("\n")
    await eventually(lambda: "stays in force" in caplog.text)
    assert [(await call(it)).status for it in ("old", "")] == [200, 401]
    token.write_text("new\n")
    await until_status(200, lambda: call("new"))
    (await call("old")).problem(401)


async def test_a_providers_key_and_secret_and_the_ingress_certificate(fleet, tmp_path):
    key, secret, authority = tmp_path / "key", tmp_path / "secret", trustme.CA()
    key.write_text("old-key")
    secret.write_text("whsec_b2xk")
    files = {"api_key": None, "webhook_secret": None, "api_key_file": str(key), "webhook_secret_file": str(secret)}
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    async with standing_in() as provider:
        certificate = issue(trustme.CA(), tmp_path / "server.pem")
        sidecar = await calls.start(fleet, provider, {"openai": files}, ingress_tls_cert=certificate)
        url = f"{sidecar.ingress.replace('http', 'https')}/hooks/openai"

        async def send(secret):
            try:
                return (await calls.post(url, b"[1]", calls.signed(b"[1]", secret=secret), ssl=trusting)).status
            except aiohttp.ClientSSLError:
                return None

        assert await send("whsec_b2xk") is None
        key.write_text("new-key")
        secret.write_text(calls.SECRET)
        issue(authority, tmp_path / "new.pem").replace(certificate)

        await eventually(lambda: send(calls.SECRET))
        assert [await send(it) for it in (calls.SECRET, "whsec_b2xk")] == [202, 401]
        (await sidecar.get("/v1/proxy/openai/v1/models")).ok()
        assert provider.seen[-1].headers["Authorization"] == "Bearer new-key"
