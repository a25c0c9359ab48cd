from tests.cli.running import EXACT, HOSTILE
from tests.work.jobs.calls import register, start, until_job
from tests.work.jobs.provider import standing_in


async def test_jobs_are_listed_shown_and_waited_for(fleet, bare_cli):
    async with standing_in() as provider:
        sidecar = await start(fleet, provider)
        bare_cli.variables["SIDECAR_URL"] = sidecar.url
        assert "no jobs" in (await bare_cli.run("jobs")).out
        provider.answer("/v1/batches/j", HOSTILE.encode(), 404)
        provider.answer("/v1/batches/k", f'{{"status":"failed","request_counts":{{"failed":2}},"x":{EXACT}}}'.encode())
        for id in "jk":
            await register(sidecar, id, sla=0)
        await until_job(sidecar, lambda it: it["error"])

        waited = await (await bare_cli.start("jobs", "show", "openai", "k", "--wait")).exits(1)
        assert all(part in waited.out for part in ("failed (by poll)", "2 items failed", EXACT))
        assert r"404. [bold red]x[/] \x1b[2J" in (await bare_cli.run("jobs")).out
        listed = (await bare_cli.run("jobs", "--json", "list", "--state", "Open")).json
        assert [it["id"] for it in listed["jobs"]] == ["j"]
        assert "no such job" in await bare_cli.fails("jobs", "show", "openai", "nothing")
