"""The alert rules and the Grafana dashboard."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from sidecar.ops.metrics.catalog import METRICS
from tests.ops.metrics.scraping import scrape

ROOT = Path(__file__).parents[3]
ALERTS = ROOT / "config" / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "config" / "grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
SUFFIXES = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"], "gauge": [""]}


async def test_every_metric_and_label_that_they_name_exists(sidecar):
    families = [family for family in (await scrape(sidecar)).families if family.name.startswith("sidecar_")]
    labels_of = {
        family.name + suffix: {*METRICS[family.name.removeprefix("sidecar_")].labels, "fleet", "le"}
        for family in families
        for suffix in SUFFIXES[family.type]
    }
    for query in [rule["expr"] for rule in RULES] + QUERIES:
        names = re.findall(r"sidecar_\w+", query)
        assert names
        assert set(names) <= set(labels_of), query
        used = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query) + re.findall(r"(\w+)!?=\"", query)))
        assert set(used) <= set.intersection(*(labels_of[name] for name in names)), query


def promtool(*arguments):
    done = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.tools
def test_prometheus_parses_the_dashboards_queries(tmp_path):
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(QUERIES)]
    (tmp_path / "queries.yaml").write_text(yaml.dump({"groups": [{"name": "queries", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yaml")


# Two hours of each series, when all is well and when it is not.
STEADY, RISING = "0x120", "0+60x120"
SERIES = {
    "sidecar_ready": ("1x120", "0x120"),
    "sidecar_gate_closures_total": (STEADY, RISING),
    "sidecar_rollbacks_total": ("1x120", "_x110 1x10"),
    "sidecar_rebuilds_total": ("1x120", "0x110 1x10"),
    "sidecar_journal_pending": ("0x110 1x10", "1x120"),
    "sidecar_journal_wait_seconds_sum": ("0+0.3x120", "0+30x120"),
    "sidecar_journal_wait_seconds_count": (RISING, RISING),
    "sidecar_journal_snapshot_age_seconds": ("80000+60x120", "180000+60x120"),
    "sidecar_journal_snapshot_bytes": ("10x120", "85x120"),
    "sidecar_journal_snapshot_limit_bytes": ("100x120", "100x120"),
    "sidecar_journal_full": (STEADY, STEADY),
    "sidecar_backlog_age_seconds": ("5x120", RISING),
    "sidecar_paused": (STEADY, STEADY),
    "sidecar_dispatch_delay_seconds_sum": ("0+1x120", "0+6000x120"),
    "sidecar_dispatch_delay_seconds_count": (RISING, RISING),
    "sidecar_processing_seconds_sum": (RISING, RISING),
    "sidecar_arrivals_total": (RISING, "0+60x90 5400x30"),
    "sidecar_watchdog_fires_total": ("0+0.3x120", "0+5x120"),
    "sidecar_dispatches_total": (RISING, RISING),
    "sidecar_dead_letters": (STEADY, "1x120"),
    "sidecar_runs": (STEADY, "1x120"),
    "sidecar_budget_waiting": (STEADY, "3x120"),
    "sidecar_capped": (STEADY, "1x120"),
    "sidecar_caps_neared_total": ("1x120", "0x100 1x20"),
    "sidecar_webhooks_total": (STEADY, RISING),
    "sidecar_audit_bytes": ("10x120", "85x120"),
    "sidecar_audit_limit_bytes": ("100x120", "100x120"),
    "sidecar_store_full_in_seconds": (f"{'+Inf ' * 60}2000000x60", "1300000-3000x120"),
    "sidecar_region_connected": ("1x117 0x3", "0x120"),
    "sidecar_region_held_bytes": ("10x120", "85x120"),
    "sidecar_region_held_limit_bytes": ("100x120", "100x120"),
    "sidecar_region_refusals": ("3x120", "0x115 1x5"),
    "sidecar_region_clock_offset_seconds": ("-0.2x120", "-3x120"),
    "sidecar_log_bytes": ("10x120", "85x120"),
    "sidecar_log_limit_bytes": ("100x120", "100x120"),
}


@pytest.mark.tools
def test_every_alert_fires_for_its_trouble_and_none_for_a_healthy_fleet(tmp_path):
    labels = '{fleet="f",subscription="s",state="stalled",result="unauthorized",kind="tenant"}'

    def case(is_ill):
        firing = [{"labels": f'{{alertname="{rule["alert"]}"}}', "value": 1} for rule in RULES if is_ill]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "2h", "exp_samples": firing}
        series = [{"series": name + labels, "values": values[is_ill]} for name, values in SERIES.items()]
        return {"interval": "1m", "input_series": series, "promql_expr_test": [query]}

    (tmp_path / "cases.yaml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": [case(False), case(True)]}))
    promtool("test", "rules", tmp_path / "cases.yaml")
