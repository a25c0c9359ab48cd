"""Runs helm, away from the user's own clusters and settings."""

import json
import os
import shutil
import tomllib

import yaml

from tests.shipping.programs import ROOT, run

CHART = ROOT / "helm/agent-sidecar"
EVERYTHING = yaml.safe_load((ROOT / "tests/shipping/everything.yaml").read_text())


class Helm:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.touch(0o600)

    def __call__(self, *arguments, values=None):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)}
        return run("helm", *arguments, "--values", "-", input=json.dumps(values or {}), env=environment)

    def render(self, values=None, chart=CHART, kubernetes="1.33.0", release="demo"):
        """The objects, by kind and name."""
        text = self("template", release, chart, "--kube-version", kubernetes, values=values)
        found = [it for it in yaml.safe_load_all(text) if it]
        objects = {(it["kind"], it["metadata"]["name"]): it for it in found}
        assert len(objects) == len(found), "two objects share a name"
        return objects

    def parent(self, template=None):
        """The chart that docs/guides/deploy.md begins with, or that with another template."""
        page = (ROOT / "docs/guides/deploy.md").read_text()
        chart = self.folder / "parent"
        shutil.copytree(CHART, chart / "charts/agent-sidecar", dirs_exist_ok=True)
        (chart / "templates").mkdir(exist_ok=True)

        def block(name):
            return page.split(f"```yaml\n# {name}\n")[1].split("```")[0]

        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: parent\nversion: 1.0.0\n" + block("Chart.yaml"))
        (chart / "values.yaml").write_text(block("values.yaml"))
        existing = (ROOT / "tests/shipping/existing.yaml").read_text()
        wrapped = block("templates/deployment.yaml").replace("# Your Deployment, unchanged\n", template or existing)
        (chart / "templates/deployment.yaml").write_text(wrapped)
        return chart


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def containers_of(pod):
    return {container["name"]: container for container in pod.get("initContainers", []) + pod["containers"]}


def config_of(objects, deployment):
    return tomllib.loads(objects["ConfigMap", f"{deployment}-sidecar"]["data"]["sidecar.toml"])
