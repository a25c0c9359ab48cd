"""All generated pages, and those that are one table."""

import asyncio
import inspect
from pathlib import Path

import yaml

from reference.commands import commands_page
from reference.markdown import blocks, code, codes, table
from reference.routes import route_pages
from reference.settings import settings_page
from sidecar.api.openapi.document import build_document
from sidecar.api.policy.rights import TENANTS, VIEW, Duty, Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Name, Pattern
from sidecar.core.settings import Settings
from sidecar.daemon import Daemon
from sidecar.features import FEATURES, TABLES
from sidecar.ops.metrics.catalog import METRICS
from sidecar.work.mcp.catalog import TOOLS

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- `make docs` writes this page from the source. -->"


def pages() -> dict[str, str]:
    """By their paths in `FOLDER`."""
    texts = asyncio.run(_of_a_sidecar()) | {
        "commands.md": commands_page(),
        "errors.md": _errors(),
        "rights.md": _rights(),
        "metrics.md": _metrics(),
        "alerts.md": _alerts(),
        "mcp.md": _tools(),
    }
    return {name: f"{NOTICE}\n\n{text}\n" for name, text in texts.items()}


async def _of_a_sidecar() -> dict[str, str]:
    # It is never started, so nothing is asked of these addresses.
    backends = {"nats_url": "nats://127.0.0.1:1", "redis_url": "redis://127.0.0.1:1"}
    assembly = Daemon(Settings(agent="docs", **backends, **{name: {} for name in TABLES})).assembly
    return route_pages(build_document(assembly)) | {"settings.md": settings_page(assembly)}


def _errors() -> str:
    by_code = {it.code: it for it in (*SidecarError.by_code.values(), SidecarError)}
    errors = sorted(by_code.values(), key=lambda it: (it.status, it.code))
    rows = ((str(it.status), code(it.code), _meaning(it)) for it in errors if it.__module__.startswith("sidecar."))
    intro = "Branch on the `code`, which never changes. After a 429 or a 503, try again in `Retry-After` seconds."
    return blocks("# Errors", intro, table(("Status", "Code", "Meaning"), rows))


def _meaning(error: type[SidecarError]) -> str:
    own = vars(error)
    return own["detail"] if error is SidecarError else inspect.cleandoc(own["__doc__"] or own.get("detail", ""))


def _rights() -> str:
    rights = dict.fromkeys([VIEW, *(right for feature in FEATURES for right in feature.rights), TENANTS])
    lists = {Name: "Names", Pattern: "Patterns", bool: "`true`"}
    fields = ((code(it.field), lists[it.lists], it.allows) for it in rights if isinstance(it, Right))
    duties = ((code(it.need.name), it.allows) for it in rights if isinstance(it, Duty))
    return blocks(
        "# Rights",
        "The fields of [a policy](../guides/security.md#policies). A last `*` in a name stands for any rest.",
        table(("Field", "Lists", "Allows"), fields),
        "Its field `operator` lists duties, or `*` for all.",
        table(("Duty", "Allows"), duties),
    )


def _metrics() -> str:
    rows = (
        (code(name + "_total" * (it.kind == "counter")), it.kind, codes(it.labels), it.help)
        for name, it in METRICS.items()
    )
    intro = (
        "Each name begins with `sidecar_`, and each series has its namespace as the label `fleet`. "
        "[Monitoring](../guides/monitoring.md#metrics-and-alerts) says how to add them up."
    )
    return blocks("# Metrics", intro, table(("Metric", "Kind", "Labels", "Meaning"), rows))


def _alerts() -> str:
    groups = yaml.safe_load((ROOT / "config" / "alerts.yaml").read_text(encoding="utf-8"))["groups"]
    rules = (rule for group in groups for rule in group["rules"])
    rows = ((code(it["alert"]), it["labels"]["severity"], it["annotations"]["action"]) for it in rules)
    intro = "The rules of [`config/alerts.yaml`](../../config/alerts.yaml)."
    return blocks("# Alerts", intro, table(("Alert", "Severity", "What to do"), rows))


def _tools() -> str:
    rows = (
        (
            code(it.name),
            codes(it.arguments),
            codes(f"{need.right.field} {need.name}".strip() for need in it.shown_with),
            it.description,
        )
        for it in TOOLS.values()
    )
    intro = "Beside `ask_<name>` for each [described subscription](../guides/mcp.md). A policy may hide some."
    return blocks("# MCP tools", intro, table(("Tool", "Arguments", "Right", "What the model is told"), rows))
