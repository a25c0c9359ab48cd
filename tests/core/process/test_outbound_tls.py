"""`sidecar serve` loads the system's certificates late, and its requests are verified all the same."""

import re
import ssl
from pathlib import Path

import trustme
from aiohttp import web

import sidecar
from tests.harness.faults import until_audited


async def test_a_callback_reaches_a_trusted_server_and_no_other(fleet, aiohttp_server, monkeypatch, tmp_path):
    authority, called = trustme.CA(), []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    process = await fleet.spawn(fresh=True)

    async def answer(request):
        called.append(request.path)
        return web.json_response({})

    for name, issuer in (("trusted", authority), ("stranger", trustme.CA())):
        context, app = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), web.Application()
        issuer.issue_cert("127.0.0.1").configure_cert(context)
        app.router.add_post(f"/{name}", answer)
        server = await aiohttp_server(app, ssl=context)
        await process.subscribe(name, callback={"url": str(server.make_url(f"/{name}"))})
    await process.publish()

    assert (await until_audited(fleet, "delivery.acked"))[0]["subscription"] == "trusted"
    assert (await until_audited(fleet, "delivery.nacked"))[0]["subscription"] == "stranger"
    assert set(called) == {"/trusted"}


def test_every_session_of_the_daemon_has_the_connector_with_certificates():
    package = Path(sidecar.__file__).parent
    sources = {path: path.read_text() for path in package.rglob("*.py") if not path.is_relative_to(package / "cli")}
    sessions = [it for text in sources.values() for it in re.findall(r"ClientSession\(\s*(.*)", text)]

    assert sessions and [it for it in sessions if "connector=connector" not in it] == []
    assert [path.name for path, text in sources.items() if "TCPConnector" in text] == ["outbound.py"]
