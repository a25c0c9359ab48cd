"""Runs that spend more than their own caps and their tenant's, each of which is doubled when it is reached."""

import asyncio
from typing import Any

from chaos import workload
from chaos.api import Api


async def spend(api: Api, number: int) -> None:
    tenant = f"payer-{number}"
    runs = [f"{tenant}.{it}" for it in "ab"]
    caps = {tenant: workload.TENANT_CAP} | dict.fromkeys(runs, workload.RUN_CAP)

    async def set_cap(name: str, path: str, body: dict[str, Any], method: str) -> None:
        args = {"name": name, "tokens": caps[name]}
        await api.call("cap", path, body, method=method, args=args, keep=lambda _: None)

    async def cap_tenant() -> None:
        cap = {"usd": workload.dollars(caps[tenant]), "per": "month"}
        await set_cap(tenant, f"/v1/tenants/{tenant}", {"max_cost": cap}, "PUT")

    await cap_tenant()
    api.recorder.note("period", tenant=tenant, ends_at=(await api.get(f"/v1/tenants/{tenant}"))["period_ends_at"])
    for run in runs:
        tasks = {name: {"to": "spenders"} for name in "xy"}
        body = {"id": run, "tenant": tenant, "max_cost": workload.dollars(caps[run]), "tasks": tasks}
        await set_cap(run, "/v1/runs", body, "POST")
    while runs:
        await asyncio.sleep(0.3)
        if (await api.get(f"/v1/tenants/{tenant}"))["capped"]:
            caps[tenant] *= 2
            await cap_tenant()
        for run in runs[:]:
            view = await api.get(f"/v1/runs/{run}")
            if view["state"] != "running":
                runs.remove(run)
            elif view["capped"]:
                caps[run] *= 2
                await set_cap(run, f"/v1/runs/{run}", {"max_cost": workload.dollars(caps[run])}, "PATCH")


async def spend_everywhere(api: Api, run: str) -> None:
    """One run, with a task in each region."""
    cap, path = workload.RUN_CAP, f"/v1/runs/{run}"
    tasks = {it: {"to": "spenders", "region": it} for it in workload.REGIONS}
    body = {"id": run, "max_cost": workload.dollars(cap), "tasks": tasks}
    await api.call("cap", "/v1/runs", body, args={"name": run, "tokens": cap}, keep=lambda _: None)
    while (view := await api.get(path))["state"] == "running":
        if view["capped"]:
            cap *= 2
            change, args = {"max_cost": workload.dollars(cap)}, {"name": run, "tokens": cap}
            await api.call("cap", path, change, method="PATCH", args=args, keep=lambda _: None)
        await asyncio.sleep(0.5)
    api.recorder.note("spent_everywhere", run=run)


async def note_remote_charges(api: Api, run: str) -> None:
    usage = (await api.get(f"/v1/runs/{run}"))["usage"]
    api.recorder.note("spent", items=[(run, workload.tokens(usage["usd"]), usage["calls"])])


async def note_charges(api: Api, tenant: str) -> None:
    """All three accounts of them."""
    view = await api.get(f"/v1/tenants/{tenant}")
    runs = [await api.get(f"/v1/runs/{it['id']}") for it in (await api.get(f"/v1/runs?tenant={tenant}"))["runs"]]
    rows = (await api.get(f"/v1/usage?tenant={tenant}"))["usage"]
    api.recorder.note(
        "charged",
        tenant=tenant,
        ends_at=view["period_ends_at"],
        spent=workload.tokens(view["spent"]),
        in_usage=workload.tokens(sum(row["usd"] for row in rows)),
        runs={run["id"]: [workload.tokens(run["usage"]["usd"]), run["usage"]["calls"]] for run in runs},
    )
