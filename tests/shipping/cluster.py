"""A real etcd and kube-apiserver on loopback. With no controller and no kubelet, it admits pods and runs none."""

import json
import secrets
import ssl

import aiohttp
import trustme

from sidecar.cli.local.ports import HOST, free_port
from tests.harness.waiting import eventually
from tests.shipping.programs import find


async def start_cluster(node, kubeconfig):
    """Writes `kubeconfig`, and returns a client of the API."""
    folder, port, token = node.folder, free_port(), secrets.token_hex()
    store, peer = (f"http://{HOST}:{free_port()}" for _ in range(2))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert(HOST)
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")

    def launch(program, **options):
        node.spawn([find(program), *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())], {})

    launch(
        "etcd",
        data_dir="etcd",
        listen_client_urls=store,
        advertise_client_urls=store,
        listen_peer_urls=peer,
        initial_advertise_peer_urls=peer,
        initial_cluster=f"default={peer}",
    )
    launch(
        "kube-apiserver",
        etcd_servers=store,
        bind_address=HOST,
        advertise_address=HOST,
        secure_port=port,
        tls_cert_file="server.pem",
        tls_private_key_file="key.pem",
        token_auth_file="tokens.csv",
        authorization_mode="RBAC",
        service_account_issuer="test",
        service_account_key_file="key.pem",
        service_account_signing_key_file="key.pem",
        service_cluster_ip_range="10.0.0.0/24",
        endpoint_reconciler_type="none",
    )
    url = f"https://{HOST}:{port}"
    config = {
        "clusters": [{"name": "it", "cluster": {"server": url, "certificate-authority": str(folder / "ca.pem")}}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    kubeconfig.write_text(json.dumps(config))

    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=folder / "ca.pem"))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    api = node.client(port, scheme="https", connector=connector, headers=headers)
    await eventually(api.is_ready, 120, 0.2)
    return api
