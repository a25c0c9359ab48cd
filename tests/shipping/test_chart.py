"""What the chart renders, and what it refuses."""

import json
import re

import pytest
import yaml

from sidecar import __version__
from tests.shipping.charts import CHART, EVERYTHING, config_of, containers_of, pod_of
from tests.shipping.programs import ROOT, Refused

pytestmark = pytest.mark.tools

OWN_BACKENDS = {"nats_url": "nats://nats:4222", "redis_url": "redis://redis:6379"}
A_SECRET = {"name": "a", "key": "b"}


def settings(**values):
    return {"sidecar": {"settings": values}}


def test_it_lints_with_the_defaults_with_everything_and_with_the_manuals_values(helm):
    manual = (ROOT / "docs/guides/deploy.md").read_text().split("```yaml\n# my-values.yaml\n")[1].split("```")[0]
    for values in ({}, EVERYTHING, yaml.safe_load(manual)):
        assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)
    assert ("Deployment", "demo-sidecar-ingress") in helm.render(yaml.safe_load(manual))


def test_the_images_tag_is_this_release(helm):
    image = f"agent-sidecar:{__version__}"
    assert containers_of(pod_of(helm.render()["Deployment", "demo-echo"]))["sidecar"]["image"] == image
    assert f"image: {image}\n" in (ROOT / "docker/compose.yaml").read_text()


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"agent": []}, "schema.*agent"),
        ({"agents": [{"name": "Writer", "image": "a"}]}, "schema.*name"),
        ({"agents": [{"name": "sidecar-nats", "image": "a"}]}, "schema.*name"),
        ({"agents": [{"name": "writer"}]}, "schema.*image"),
        ({"sidecar": {"mode": "nativ"}}, "schema.*mode"),
        ({"sidecar": {"secrets": {"redis_password": A_SECRET}}}, "schema.*redis_password"),
        ({"sidecar": {"env": {"SIDECAR_DRAIN_TIMEOUT": "1h"}}}, "schema.*SIDECAR_DRAIN_TIMEOUT"),
        (settings(redis_password="a"), "schema.*redis_password"),
        (settings(redis_url="redis://:a@redis"), "schema.*redis_url"),
        (settings(providers={"a": {"kind": "openai", "api_key": "b"}}), "schema.*api_key"),
        (settings(region="a", regions={"b": {"nats_password": "c"}}), "schema.*nats_password"),
        (settings(region="a", regions={"b": {"nats_url": "tls://c:d@e"}}), "schema.*nats_url"),
        (settings(regions={"b": {"nats_url": "tls://e"}}), "set settings.region"),
        (settings(region="a", regions={"b": {"max_bytes": "4GiB"}}), "storage must be at least 21Gi"),
        (settings(**OWN_BACKENDS), "set trial.enabled to false"),
        (settings(nats_replicas=3), "nats_replicas is set, so set trial.enabled to false"),
        ({"sidecar": {"env": {"SIDECAR_REDIS_MIN_REPLICAS": "1"}}}, "redis_min_replicas is set"),
        (settings(policies={"writer": {}}), "none for the agent echo"),
        (settings(log_max_bytes="8GiB"), "storage must be at least 23Gi"),
        (settings(journal_max_bytes="8GiB"), "storage must be at least 22Gi"),
        (settings(blob_max_bytes="4GiB", archive_max_bytes="4GiB"), "storage must be at least 24Gi"),
        ({"trial": {"nats": {"storage": "14Gi"}}}, "storage must be at least 15Gi"),
        ({"trial": {"nats": {"storage": "12Gi"}}, "agents": [{"name": "a", "image": "a"}]}, "at least 13Gi"),
        ({"trial": {"enabled": False}}, "set sidecar.settings.nats_url"),
        ({"ingress": {"enabled": True}}, "needs a provider"),
        ({"agents": [{"name": "a", "image": "a"}] * 2}, "two agents are named a"),
        ({"sidecar": {"secrets": {"providers.a.api_key_file": A_SECRET}}}, "not in the settings"),
    ],
)
def test_bad_values_are_refused(helm, values, complaint):
    with pytest.raises(Refused, match=re.compile(complaint, re.DOTALL)):
        helm.render(values)


def test_any_setting_arrives_as_it_was_written_and_an_agents_own_win(helm):
    odd = {'Any "name" <é>': {"types": ["a.>"], "backoff": {"initial": 0.5}, "start": "a\\b\nc", "on": False}}
    given = {**OWN_BACKENDS, "a_later_setting": 3, "log_max_bytes": 2**40, "tick": 5, "subscriptions": odd}
    own = {"readiness": False, "startWaitSeconds": 0, "settings": {"tick": 0.5}}
    objects = helm.render(
        {
            "trial": {"enabled": False},
            "sidecar": {"settings": given, "readiness": True},
            "agents": [{"name": "a", "image": "a", "sidecar": own}, {"name": "b", "image": "b"}],
        }
    )

    # As JSON, since 3.0 equals 3.
    assert json.dumps(config_of(objects, "demo-b"), sort_keys=True) == json.dumps(
        given | {"agent": "b"}, sort_keys=True
    )
    assert config_of(objects, "demo-a")["tick"] == 0.5
    sidecar = containers_of(pod_of(objects["Deployment", "demo-a"]))["sidecar"]
    assert "readinessProbe" not in sidecar
    assert not sidecar["lifecycle"]
    assert {kind for kind, _ in objects} == {"ConfigMap", "Deployment", "NetworkPolicy", "PodDisruptionBudget"}


def test_replicas_tls_policies_and_mounts_reach_the_sidecars_that_need_them(helm):
    policies = {"a": {"publish": ["a.>"]}, "*": {}}
    shared = {"nats_replicas": 3, "redis_min_replicas": 1, "policies": policies, "providers": {"p": {"kind": "openai"}}}
    files = [f"{backend}_tls_{part}" for backend in ("nats", "redis") for part in ("ca", "cert", "key")]
    mount, hook = {"name": "run", "mountPath": "/run/sidecar"}, "SIDECAR_PROVIDERS__P__WEBHOOK_SECRET"
    sidecar = {"settings": OWN_BACKENDS | shared, "secrets": dict.fromkeys(files, A_SECRET), "volumeMounts": [mount]}
    sidecar["env"] = {hook: {"valueFrom": {"secretKeyRef": A_SECRET}}}
    roles = {"agents": [{"name": "a", "image": "a"}], "ingress": {"enabled": True}}
    objects = helm.render({"trial": {"enabled": False}, "sidecar": sidecar, **roles})

    paths = {name: f"/etc/sidecar/secrets/{name}" for name in files}
    assert config_of(objects, "demo-a") == OWN_BACKENDS | shared | paths | {"agent": "a"}
    of_ingress = set(config_of(objects, "demo-sidecar-ingress"))
    assert of_ingress == {"agent", "listen", "providers", "nats_url", "nats_replicas", *files[:3]}
    for name, is_agent in (("demo-a", True), ("demo-sidecar-ingress", False)):
        container = containers_of(pod_of(objects["Deployment", name]))["sidecar"]
        assert (mount in container["volumeMounts"]) == is_agent
        assert any(variable["name"] == hook for variable in container["env"]) != is_agent


def test_the_public_role_is_reached_at_its_host_and_alone_knows_the_callers(helm):
    values = json.loads(json.dumps(EVERYTHING))
    values["sidecar"]["settings"]["a2a_clients"] = {"partner": {"subscriptions": ["echo"]}}
    values["sidecar"]["secrets"]["a2a_clients.partner.token_file"] = A_SECRET
    objects = helm.render(values)

    own, agents = config_of(objects, "demo-sidecar-public"), config_of(objects, "demo-echo")
    assert own["public_url"] == agents["public_url"] == "https://agents.example"
    assert (own["listen"], own["public_proxies"]) == ("off", 1)
    assert own["a2a_clients"]["partner"]["token_file"]
    assert not {"providers", "budgets"} & set(own)
    assert "a2a_clients" not in agents | config_of(objects, "demo-sidecar-ingress")
    (rule,) = objects["Ingress", "demo-sidecar-public"]["spec"]["rules"]
    assert [it["path"] for it in rule["http"]["paths"]] == ["/links", "/a2a"]
    assert objects["NetworkPolicy", "demo-sidecar-public"]["spec"]["ingress"][1] == {
        "ports": [{"port": 7403, "protocol": "TCP"}]
    }
    # What an upgrade that reuses an earlier release's values has.
    assert ("Deployment", "demo-sidecar-public") not in helm.render({"public": None})


def test_peers_and_their_logins_reach_only_the_agents_sidecars(helm):
    peer = {"nats_url": "tls://sin.example:4222", "nats_user": "fra", "send": ["a.>"], "allow": {"leases": ["*"]}}
    values = json.loads(json.dumps(EVERYTHING))
    values["sidecar"]["settings"] |= {"region": "fra", "regions": {"sin": peer}}
    values["trial"] = {"nats": {"storage": "20Gi"}}
    files = {name: f"regions.sin.{name}" for name in ("nats_password_file", "nats_tls_ca")}
    values["sidecar"]["secrets"] |= dict.fromkeys(files.values(), A_SECRET)
    objects = helm.render(values)

    paths = {name: f"/etc/sidecar/secrets/{file}" for name, file in files.items()}
    assert config_of(objects, "demo-echo")["regions"] == {"sin": peer | paths}
    assert files["nats_password_file"] in json.dumps(objects["Deployment", "demo-echo"])
    for role in ("demo-sidecar-ingress", "demo-sidecar-public"):
        assert "regions" not in json.dumps([config_of(objects, role), objects["Deployment", role]])


def test_only_a_changed_setting_changes_the_pods(helm):
    first, same, other = (helm.render(values)["Deployment", "demo-echo"] for values in ({}, {}, settings(tick=5)))
    assert first == same != other


def test_each_secret_is_a_file_in_the_sidecar_that_needs_it(helm):
    objects = helm.render(EVERYTHING)
    for name, expected in {
        "demo-writer": {"nats_token_file", "redis_password_file", "api_token_file", "providers.farm.api_key_file"},
        "demo-sidecar-ingress": {"nats_token_file", "providers.farm.webhook_secret_file"},
        "demo-sidecar-public": {"nats_token_file", "redis_password_file"},
    }.items():
        pod = pod_of(objects["Deployment", name])
        (sources,) = [volume["projected"]["sources"] for volume in pod["volumes"] if "projected" in volume]
        assert {source["secret"]["items"][0]["path"] for source in sources} == expected
        assert [name for name, it in containers_of(pod).items() if "volumeMounts" in it] == ["sidecar"]
        assert not re.search("subPath|secretKeyRef", json.dumps(pod))
        assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False


@pytest.mark.parametrize(("kubernetes", "linger", "drain"), [("1.28.9-vendor.1", 5, 120), ("1.29.0", 0, 5)])
def test_a_parent_chart_keeps_its_pod_and_gains_the_sidecar(helm, kubernetes, linger, drain):
    objects = helm.render(chart=helm.parent(), kubernetes=kubernetes)

    assert set(objects) == {("Deployment", "demo-writer"), ("ConfigMap", "demo-writer-sidecar")}
    assert config_of(objects, "demo-writer")["agent"] == "writer"
    template = objects["Deployment", "demo-writer"]["spec"]["template"]
    pod, sidecar = template["spec"], containers_of(template["spec"])["sidecar"]
    assert (template["metadata"]["labels"]["app"], template["metadata"]["annotations"]["own"]) == ("writer", "kept")
    assert [volume["name"] for volume in pod["volumes"]] == [
        "scratch",
        "sidecar-config",
        "sidecar-tmp",
        "sidecar-secrets",
    ]
    assert {"name": "sidecar-tmp", "mountPath": "/var/tmp"} in sidecar["volumeMounts"]
    assert list(containers_of(pod)) == ["migrate", "sidecar", "writer"]
    assert (sidecar in pod["initContainers"]) == ("restartPolicy" in sidecar) == (not linger)
    assert sidecar["lifecycle"].get("preStop") == ({"exec": {"command": ["sleep", str(linger)]}} if linger else None)
    assert {"name": "SIDECAR_DRAIN_TIMEOUT", "value": f"{drain}s"} in sidecar["env"]
    assert pod["terminationGracePeriodSeconds"] == 120 + 5 + 5


def test_a_job_gets_only_a_native_sidecar_and_a_service_none(helm):
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}}
    cron = {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "a"},
        "spec": {"jobTemplate": {"spec": job}},
    }
    chart = helm.parent(yaml.safe_dump(cron))

    pod = pod_of(helm.render(chart=chart)["CronJob", "a"]["spec"]["jobTemplate"])
    assert [container["name"] for container in pod["initContainers"]] == ["sidecar"]
    with pytest.raises(Refused, match="keep a Job from ending"):
        helm.render(chart=chart, kubernetes="1.28.0")
    with pytest.raises(Refused, match="no pod template"):
        helm.render(chart=helm.parent("kind: Service\n"))


def test_a_pod_keeps_its_numbers_and_no_object_beside_it_is_dropped(helm):
    spec = {"securityContext": {"runAsUser": 1000660000}, "containers": [{"name": "a", "image": "a"}]}
    pod = "# A comment\n---\n" + yaml.safe_dump({"kind": "Pod", "metadata": {"name": "a"}, "spec": spec})

    rendered = helm.render(chart=helm.parent(pod))["Pod", "a"]["spec"]
    assert list(containers_of(rendered)) == ["sidecar", "a"]
    assert json.dumps(rendered["securityContext"]) == '{"runAsUser": 1000660000}'
    with pytest.raises(Refused, match="one object, not 2"):
        helm.render(chart=helm.parent(f"{pod}---\nkind: Service\n"))


def test_an_empty_list_of_peers_admits_nobody_and_the_trial_is_always_closed(helm):
    agent = {"name": "a", "image": "a", "ports": [{"name": "http", "containerPort": 80}], "allowFrom": []}
    closed = helm.render({"agents": [agent], "networkPolicy": {"monitoringFrom": []}})
    without = helm.render({"networkPolicy": {"enabled": False}})

    assert not closed["NetworkPolicy", "demo-a"]["spec"]["ingress"]
    assert {name for kind, name in without if kind == "NetworkPolicy"} == {"demo-sidecar-nats", "demo-sidecar-redis"}


def test_long_names_stay_distinct_and_fit_a_label(helm):
    objects = helm.render(EVERYTHING, release="r" * 53)
    assert len(objects) == len(helm.render(EVERYTHING))
    assert max(len(name) for _, name in objects) <= 63
