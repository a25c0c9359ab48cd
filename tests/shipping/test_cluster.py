"""One test, since each would have to start an API server."""

import pytest

from tests.harness.waiting import eventually
from tests.shipping.charts import CHART, EVERYTHING, containers_of
from tests.shipping.cluster import start_cluster

pytestmark = pytest.mark.tools

CORE = "/api/v1/namespaces/agents"
# Only the name: the operator's own definition, with its schema, is not at hand.
POD_MONITORS = {
    "metadata": {"name": "podmonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"plural": "podmonitors", "kind": "PodMonitor"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


async def prepare(api):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    (await api.post("/api/v1/namespaces", {"metadata": {"name": "agents", "labels": restricted}})).ok()
    (await api.post(f"{CORE}/serviceaccounts", {"metadata": {"name": "default"}})).ok()
    (await api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", POD_MONITORS)).ok()

    async def is_served():
        return (await api.get("/apis/monitoring.coreos.com/v1")).status == 200

    await eventually(is_served)


async def pods_to_make(api):
    """What the controllers would create. The Pod Security level refuses only pods, and lets workloads pass."""
    pods = {}
    for kind in ("deployments", "statefulsets"):
        for workload in (await api.get(f"/apis/apps/v1/namespaces/agents/{kind}")).ok()["items"]:
            name, pod = workload["metadata"]["name"], workload["spec"]["template"]
            pod["metadata"]["name"] = name
            for claim in workload["spec"].get("volumeClaimTemplates", []):
                volume = claim["metadata"]["name"]
                pod["spec"]["volumes"].append({"name": volume, "persistentVolumeClaim": {"claimName": volume}})
            pods[name] = pod
    return pods


async def test_installs_are_admitted_under_the_restricted_level(helm, node):
    api = await start_cluster(node, helm.kubeconfig)
    await prepare(api)

    helm("install", "plain", CHART, "-n", "agents")
    helm("install", "full", CHART, "-n", "agents", values=EVERYTHING)
    helm("install", "own", helm.parent(), "-n", "agents")

    pods = await pods_to_make(api)
    assert set(pods) == {
        *("plain-echo", "plain-sidecar-nats", "plain-sidecar-redis", "own-writer"),
        *("full-echo", "full-writer", "full-sidecar-ingress", "full-sidecar-nats", "full-sidecar-redis"),
        "full-sidecar-public",
    }
    for pod in pods.values():
        (await api.post(f"{CORE}/pods", pod)).ok(201)
    assert pods["plain-echo"]["spec"]["initContainers"][0]["restartPolicy"] == "Always"

    async def selected(selector):
        terms = [f"{name}={value}" for name, value in selector["matchLabels"].items()]
        terms += [f"{it['key']} in ({','.join(it['values'])})" for it in selector.get("matchExpressions", [])]
        found = (await api.get(f"{CORE}/pods", labelSelector=",".join(terms))).ok()["items"]
        return {pod["metadata"]["name"] for pod in found}

    async def spec(group, kind, name):
        return (await api.get(f"{group}/namespaces/agents/{kind}/{name}")).ok()["spec"]

    agents = {"full-echo", "full-writer", "full-sidecar-public"}
    for backend, callers in (("redis", agents), ("nats", agents | {"full-sidecar-ingress"})):
        policy = await spec("/apis/networking.k8s.io/v1", "networkpolicies", f"full-sidecar-{backend}")
        ((peer,),) = [rule["from"] for rule in policy["ingress"]]
        assert await selected(policy["podSelector"]) == {f"full-sidecar-{backend}"}
        assert await selected(peer["podSelector"]) == callers
    monitor = await spec("/apis/monitoring.coreos.com/v1", "podmonitors", "full-sidecar-metrics")
    assert await selected(monitor["selector"]) == agents | {"full-sidecar-ingress"}
    for name in ("full-writer", "full-sidecar-ingress", "full-sidecar-public"):
        assert await selected((await spec("/apis/policy/v1", "poddisruptionbudgets", name))["selector"]) == {name}
        assert await selected({"matchLabels": (await spec("/api/v1", "services", name))["selector"]}) == {name}

    # An upgrade keeps the trial's passwords. This one also shows that the level does refuse.
    logins = (await api.get(f"{CORE}/secrets/plain-sidecar-trial")).ok()["data"]
    unsafe = {"sidecar": {"securityContext": {"allowPrivilegeEscalation": True}}}
    helm("upgrade", "plain", CHART, "-n", "agents", values=unsafe)
    assert (await api.get(f"{CORE}/secrets/plain-sidecar-trial")).ok()["data"] == logins
    pod = (await pods_to_make(api))["plain-echo"]
    pod["metadata"]["name"] = "unsafe"
    assert containers_of(pod["spec"])["sidecar"]["securityContext"]["allowPrivilegeEscalation"]
    assert 'violates PodSecurity "restricted' in (await api.post(f"{CORE}/pods", pod)).ok(403)["message"]
