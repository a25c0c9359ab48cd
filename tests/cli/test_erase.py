"""`sidecar erase`"""

import os
import pty

from tests.work.runs.graphs import show, submit, task


async def test_it_says_what_will_go_and_erases_only_after_a_yes(sidecar, cli):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()}, tenant="acme")
    await submit(sidecar, {"a": task()}, "kept", tenant="other")
    (await sidecar.put("/v1/state/notes/a", {"value": 1})).ok()

    unasked = await cli.run("erase", "--tenant", "acme", input="y\n", code=1)
    assert "It has 1 run (1 running), with " in unasked.err
    assert "add --yes" in unasked.err
    assert "one --tenant or one --run" in await cli.fails("erase", "--tenant", "acme", "--tenant", "other", "-y")
    assert "No run of this id is kept" in (await cli.run("erase", "--run", "typo", code=1)).err

    keyboard, terminal = pty.openpty()
    for answer, code in ((b"\n", 1), (b"y\n", 0)):
        assert (await show(sidecar))["state"] == "running"
        command = await cli.start("erase", "--tenant", "acme", "--space", "notes", stdin=terminal)
        await command.says("Erase it? [y/N]")
        os.write(keyboard, answer)
        await command.exits(code)
    os.close(keyboard)
    os.close(terminal)

    assert "is done. Removed: runs 1, " in command.out
    assert [it["id"] for it in (await sidecar.get("/v1/runs")).ok()["runs"]] == ["kept"]
    (await sidecar.get("/v1/state/notes/a")).problem(404)


async def test_it_follows_an_erasure_by_its_id_through_the_death_of_its_sidecar(fleet, bare_cli):
    sidecar = await fleet.spawn()
    bare_cli.variables["SIDECAR_URL"] = sidecar.url
    await submit(sidecar, {"a": task()})
    erasure = (await bare_cli.run("erase", "--run", "r", "--yes", "--no-wait")).out.strip()
    sidecar.kill()

    command = await bare_cli.start("erase", "--follow", erasure, "--json")
    await command.says("Trying again.")
    sidecar.launch()

    await command.exits()
    assert (command.json["id"], command.json["state"]) == (erasure, "done")
    (await sidecar.get("/v1/runs/r")).problem(404)
    assert "not_found" in await bare_cli.fails("erase", "--follow", "typo")
