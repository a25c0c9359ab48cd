import asyncio
import json
import signal

from tests.cli.running import EXACT, HOSTILE
from tests.harness.waiting import eventually


async def put(sidecar, key, value):
    (await sidecar.put(f"/v1/state/s/{key}", {"value": value})).ok()


def lines(command):
    return [json.loads(line) for line in command.out.splitlines()]


async def test_a_value_comes_back_byte_for_byte(cli):
    value = f"[\n {EXACT}]"
    assert (await cli.run("state", "put", "s", "a/b c", "-", "--json", input=value)).json == {"revision": 1}
    await cli.run("state", "put", "s", "a/b c", "12", "--text", "--if-revision", 1, "--ttl", "1h")
    old, new = await asyncio.gather(
        cli.run("state", "get", "s", "a/b c", "--at", 1),
        cli.run("state", "get", "s", "a/b c", "--max-staleness", "500ms", "--json"),
    )
    assert old.out == value + "\n"
    assert (new.json["value"], new.json["revision"]) == ("12", 2)
    assert new.json["expires_at"]


async def test_failures_are_one_line(cli, sidecar, nowhere):
    await put(sidecar, "k", 1)
    causes = {
        ("get", "s", "absent"): "no key",
        ("get", "s", "k", "--at", "0"): "at revision 0",
        ("get", "s", "k", "--at", ""): "--at",
        ("get", "s", ""): "KEY",
        ("put", "s", "k", "2", "--if-revision", "0"): "revision_mismatch",
        ("put", "s", "k", "{broken"): "--text",
        ("watch", "s", "--after", "soon"): "not a revision",
        ("watch", "s", "--url", nowhere): "Cannot reach",
    }
    said = await asyncio.gather(*(cli.fails("state", *arguments) for arguments in causes))
    for line, cause in zip(said, causes.values(), strict=True):
        assert cause in line


async def test_a_list_has_every_page_of_one_revision(cli, sidecar):
    keys = [f"k{number:03}" for number in range(510)]
    for key in ["other", *keys, "klate"]:
        await put(sidecar, key, 0)
    listed = (await cli.run("state", "list", "s", "--prefix", "k", "--at", 511, "--json")).json
    assert ([item["key"] for item in listed["items"]], listed["revision"]) == (keys, 511)


async def test_tables_keep_text_as_text_and_show_deletions(cli, sidecar):
    await put(sidecar, "k", None)
    (await sidecar.delete("/v1/state/s/k")).ok()
    await put(sidecar, "k", HOSTILE)
    listed, history = await asyncio.gather(cli.run("state", "list", "s"), cli.run("state", "history", "s", "k"))
    shown = r'"[bold red]x[/] \u001b[2J\x9b"'
    assert shown in listed.out.replace(r"\u009b", r"\x9b")
    assert "1 key at revision 3." in listed.out
    assert [row.split()[0] for row in history.out.splitlines()[1:]] == ["3", "2", "1"]
    assert [row.split()[-1] for row in history.out.splitlines()[2:]] == ["(deleted)", "null"]


async def test_a_watch_goes_on_through_a_restart(fleet, sidecar, bare_cli):
    restarting = await fleet.spawn()
    await put(sidecar, "k", "old")
    watch = await bare_cli.start("state", "watch", "s", "--prefix", "k", "--json", SIDECAR_URL=restarting.url)
    await watch.says("old")
    restarting.kill()
    for key, value in [("k", "meanwhile"), ("other", 0), ("k", "old")]:
        await put(sidecar, key, value)
    restarting.launch()
    await watch.says("meanwhile")
    await put(sidecar, "k", "last")
    await watch.says("last")
    snapshot, *changes = lines(await watch.stop(signal.SIGINT, code=-signal.SIGINT))
    assert ([item["value"] for item in snapshot["items"]], snapshot["revision"]) == (["old"], 1)
    assert [(it["revision"], it["value"]) for it in changes] == [(2, "meanwhile"), (4, "old"), (5, "last")]


async def test_a_watch_after_a_revision_has_a_snapshot_only_if_the_history_lacks_it(cli, sidecar):
    await put(sidecar, "k", "first")
    await put(sidecar, "k", "second")
    resumed, lost = [await cli.start("state", "watch", "s", "--after", revision) for revision in (1, 99)]
    await resumed.says("second")
    await lost.says("1 key at revision 2.")
    assert [line.split()[0] for line in resumed.out.splitlines()] == ["2"]
    assert "A new snapshot follows" in lost.err


async def test_a_watch_from_now_prints_only_what_comes_later(cli, sidecar):
    await put(sidecar, "k", "before")
    watch = await cli.start("state", "watch", "s", "--after", "now", "--json")
    await eventually(lambda: "after revision 1" in watch.err)

    await put(sidecar, "k", "later")

    await watch.says("later")
    assert [it["value"] for it in lines(watch)] == ["later"]


async def test_keys_are_deleted_and_purged_and_spaces_dropped(cli, sidecar):
    await put(sidecar, "k", 1)

    assert "revision_mismatch" in await cli.fails("state", "delete", "s", "k", "--if-revision", 7)
    assert (await cli.run("state", "delete", "s", "k")).out == "Deleted k at revision 2.\n"
    assert (await cli.run("state", "delete", "s", "k", "--purge", "--json")).json == {"revision": 2}
    assert (await sidecar.get("/v1/state/s/k/history")).ok()["changes"] == []
    assert (await cli.run("state", "drop", "s")).out == "Removed s at revision 3.\n"
