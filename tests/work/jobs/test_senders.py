"""Who gets in at the ingress."""

import asyncio
import hmac
import json
import ssl
import time

import aiohttp
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from sidecar.core import timing
from sidecar.core.errors import Unauthorized
from sidecar.core.formats.models import convert
from sidecar.core.settings import SettingsError
from sidecar.providers.settings import ProviderSettings
from sidecar.providers.webhooks.senders import Sender, Webhook
from tests.work.jobs.calls import SECRET, hook, post, signed, start

BODY = b'{"type": "note"}'
NEW = "whsec_bmV3IGtleQ"  # without its padding


async def stored(sidecar):
    return await sidecar.events(types="sidecar.ingress.*")


def hexed(secret, content):
    return hmac.new(secret.encode(), content, "sha256").hexdigest()


async def test_either_secret_of_a_rotation_is_good_and_no_other(fleet, provider):
    sidecar = await start(fleet, provider, {"openai": {"webhook_secret": [NEW, SECRET]}})
    url = f"{sidecar.ingress}/hooks/openai"
    for secret in (SECRET, NEW + "=="):
        (await hook(sidecar, BODY, secret=secret)).ok(202)
    among_others = signed(BODY)
    among_others["webhook-signature"] = f"v1a,AAAA v1,é {among_others['webhook-signature']} v1"
    (await post(url, BODY, among_others)).ok(202)
    (await post(url, BODY, {name.replace("webhook", "svix"): it for name, it in signed(BODY).items()})).ok(202)

    assert "signature" in (await hook(sidecar, BODY, secret="whsec_b3RoZXI=")).problem(401, "unauthorized")
    (await post(url, BODY + b" ", signed(BODY))).problem(401)
    (await post(url, BODY, signed(BODY) | {"webhook-id": "another"})).problem(401)
    assert "webhook-id" in (await post(url, BODY)).problem(401)
    assert len(await stored(sidecar)) == 4


async def test_a_webhook_is_good_only_within_the_replay_window_and_only_once(sidecar):
    for age in (310, -310):
        assert "timestamp" in (await hook(sidecar, BODY, age=age)).problem(401)
    replies = [(await hook(sidecar, BODY, id="same", age=age)).ok(202) for age in (290, 0)]
    assert [reply["duplicate"] for reply in replies] == [False, True]
    assert len(await stored(sidecar)) == 1


def test_a_known_signature_verifies():
    secret = "whsec_YWdlbnQtc2lkZWNhci10ZXN0LWtleS0wMDAwMDAwMDE="
    sender = Sender(convert(ProviderSettings, {"kind": "openai", "webhook_secret": secret}))
    body = b'{"id":"evt_1","object":"event","created_at":1700000000,"type":"batch.completed","data":{"id":"batch_1"}}'
    signature = "v1,N3t6n6CVC9C0qjL2ELyO00MAiLj/iIbV10fa4rvxUZY="
    headers = {"webhook-id": "msg_1", "webhook-timestamp": "1700000000", "webhook-signature": signature}
    sender.check(Webhook(headers, body), 1700000000)
    with pytest.raises(Unauthorized):
        sender.check(Webhook(headers, body + b"\n"), 1700000000)


async def test_github_stripe_and_bearer_senders(fleet, provider):
    changes = {
        "hub": {"kind": "generic", "auth": "HMAC"},
        "pay": {"kind": "generic", "auth": "hmac", "hmac_style": "stripe"},
        "plain": {"kind": "generic", "auth": "bearer"},
    }
    sidecar, now = await start(fleet, provider, changes), int(time.time())

    def stripe(seconds, secret=SECRET):
        return {"Stripe-Signature": f"t={seconds},v1=00,v1={hexed(secret, b'%d.%b' % (seconds, BODY))},v0=00"}

    cases = [
        ("hub", {"X-Hub-Signature-256": f"sha256={hexed(SECRET, BODY)}"}, 202),
        ("hub", {"X-Hub-Signature-256": f"sha256={hexed('other', BODY)}"}, 401),
        ("hub", {"X-Hub-Signature-256": "sha256="}, 401),
        ("pay", stripe(now), 202),
        ("pay", stripe(now - 400), 401),
        ("pay", stripe(now, "other"), 401),
        ("plain", {"Authorization": f"bearer {SECRET}"}, 202),
        ("plain", {"Authorization": f"Bearer {SECRET}x"}, 401),
        ("plain", signed(BODY), 401),
    ]
    statuses = [(await post(f"{sidecar.ingress}/hooks/{name}", BODY, headers)).status for name, headers, _ in cases]
    assert statuses == [status for *_, status in cases]
    assert [event["subject"] for event in await stored(sidecar)] == ["hub", "pay", "plain"]


@given(
    st.sampled_from([{}, {"auth": "hmac"}, {"auth": "hmac", "hmac_style": "stripe"}, {"auth": "bearer"}]),
    st.text() | st.from_regex(r"(t=|v1[,=]|sha256=|Bearer |[, ]|[0-9]+)*", fullmatch=True),
)
def test_any_header_without_the_secret_is_unauthorized(auth, text):
    sender = Sender(convert(ProviderSettings, {"kind": "generic", "webhook_secret": SECRET, **auth}))
    names = ("webhook-id", "webhook-signature", "X-Hub-Signature-256", "Authorization")
    now = str(int(time.time()))
    for seconds in (text, now):
        headers = dict.fromkeys(names, text) | {"webhook-timestamp": seconds, "Stripe-Signature": f"t={seconds},{text}"}
        with pytest.raises(Unauthorized):
            sender.check(Webhook(CIMultiDict(headers), BODY), time.time())


async def test_mutual_tls_takes_only_the_named_client_of_its_authority(fleet, provider, tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    changes = {"bank": {"kind": "generic", "auth": "mtls", "client_names": ["bank.example"]}}
    tls = {"ingress_tls_cert": tmp_path / "server.pem", "ingress_client_ca": tmp_path / "ca.pem"}
    sidecar = await start(fleet, provider, changes, **tls)

    async def send(certificate, name="bank"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(context)
        if certificate:
            certificate.configure_cert(context)
        return await post(f"{sidecar.ingress.replace('http', 'https')}/hooks/{name}", BODY, signed(BODY), ssl=context)

    (await send(authority.issue_cert("bank.example"))).ok(202)
    assert "client_names" in (await send(authority.issue_cert("other.example"))).problem(401)
    assert "certificate" in (await send(None)).problem(401)
    with pytest.raises(aiohttp.ClientError):
        await send(stranger.issue_cert("bank.example"))
    (await send(None, "openai")).ok(202)
    assert [event["subject"] for event in await stored(sidecar)] == ["bank", "openai"]


async def test_a_provider_without_a_secret_takes_no_webhook(fleet, provider):
    sidecar = await start(fleet, provider, {"openai": {"webhook_secret": None}})
    assert "webhook_secret" in (await hook(sidecar, BODY)).problem(401)


async def test_each_listener_has_only_its_own_routes(sidecar):
    assert "openai" not in (await hook(sidecar, BODY, "nobody")).problem(404)
    (await post(f"{sidecar.ingress}/v1/events", b'{"type": "a"}')).problem(404)
    (await sidecar.post("/hooks/openai", BODY, headers=signed(BODY))).problem(404)


async def test_size_and_time_are_limited_before_any_work(sidecar, monkeypatch):
    async def answer_to(request):
        reader, writer = await asyncio.open_connection(*sidecar.daemon.ingress_address)
        writer.write(request)
        answer = await asyncio.wait_for(reader.readline(), 15)
        writer.close()
        return answer[9:12]

    head = b"POST /hooks/openai HTTP/1.1\r\nHost: a\r\n"
    assert await answer_to(head + b"Content-Length: 524289\r\n\r\n") == b"413"
    assert await answer_to(head + b"Transfer-Encoding: chunked\r\n\r\n80001\r\n" + b"x" * 0x80001) == b"413"
    monkeypatch.setattr(timing, "STRANGER_BODY_SECONDS", 0.1)
    assert await answer_to(head + b"Content-Length: 9\r\n\r\n{") == b"408"
    monkeypatch.setattr(timing, "STRANGER_CONNECTION_SECONDS", 0.1)
    assert await answer_to(head) == b""
    assert await stored(sidecar) == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"webhook_secret": ""}, "webhook_secret"),
        ({"webhook_secret": [SECRET, " "]}, "webhook_secret"),
        ({"webhook_secret": []}, "webhook_secret"),
        ({"webhook_secret": "whsec_"}, "webhook_secret"),
        ({"webhook_secret": "whsec_hush!"}, "base64"),
        ({"webhook_secret_file": "/dev/null"}, "webhook_secret"),
        ({"api_key": "hush\nhush"}, "api_key"),
        ({"api_key": "hush", "api_key_file": "/dev/null"}, "both"),
        ({"base_url": "http://me:hush@127.0.0.1"}, "base_url"),
        ({"kind": "opnai"}, "openai"),
        ({"poll_share": 2}, "poll_share"),
        ({"id_field": "a"}, "generic"),
        ({"kind": "generic", "id_field": "a"}, "succeeded"),
        ({"status_paths": {"bacth": "/a/{id}"}}, "'batch'"),
        ({"auth": "mtls"}, "SIDECAR_INGRESS_CLIENT_CA"),
    ],
)
async def test_a_bad_provider_stops_the_start_without_showing_a_secret(fleet, settings, complaint):
    with pytest.raises(SettingsError, match=complaint) as refusal:
        await fleet.start(ingress_listen="127.0.0.1:0", providers=json.dumps({"p": {"kind": "openai"} | settings}))
    assert "hush" not in str(refusal.value)


async def test_secrets_come_from_the_environment_and_from_files(fleet, tmp_path):
    with pytest.raises(SettingsError, match="webhook_secret"):
        await fleet.start(providers__p__kind="openai", providers__p__webhook_secret=" ")
    (tmp_path / "secrets").write_bytes(f"\ufeff{NEW}\r\n{SECRET}\r\n".encode())
    sidecar = await fleet.start(
        ingress_listen="127.0.0.1:0",
        providers__listed__kind="generic",
        providers__listed__webhook_secret=f"{NEW}, {SECRET}",
        providers__filed__kind="generic",
        providers__filed__webhook_secret_file=tmp_path / "secrets",
    )
    sidecar.ingress = f"http://{sidecar.daemon.ingress_address}"
    assert [(await hook(sidecar, BODY, name)).status for name in ("listed", "filed")] == [202, 202]
