import pytest

from tests.cli.running import EXACT, HOSTILE


@pytest.fixture
async def letters(sidecar):
    await sidecar.subscribe()
    for number in range(3):
        (await sidecar.post("/v1/events", f'{{"type":"job.ready","id":"e{number}","data":{EXACT}}}'.encode())).ok()
        await sidecar.nack(await sidecar.take(), outcome="dead", error=f"first line\n{HOSTILE}")
    return [letter["id"] for letter in await sidecar.dead()]


async def test_dead_letters_are_listed_and_shown_as_text(cli, letters):
    listed, shown = (await cli.run("dead")).out, (await cli.run("dead", "show", letters[1])).out
    assert [line.split()[0] for line in listed.splitlines()] == ["ID", *letters]
    assert all(r"[bold red]x[/] \x1b[2J\x9b" in text for text in (listed, shown))
    assert all(part in shown for part in ("first line", '"e1"', EXACT))
    assert (await cli.run("dead", "--json", "list")).out.count(EXACT) == 3
    assert "no dead letter" in await cli.fails("dead", "show", "999999")


async def test_dead_letters_are_retried_and_dropped(cli, sidecar, letters):
    await cli.run("dead", "drop", letters[0])
    await cli.run("dead", "retry", letters[2])
    assert "404" in await cli.fails("dead", "retry", letters[0])
    assert (await cli.run("dead", "retry", "--subscription", "work", "--json")).json == {"retried": 1}
    await sidecar.until_status(backlog=2, dead=0)
    assert sorted(await sidecar.work_off()) == ["e1", "e2"]
    assert "no dead letters" in (await cli.run("dead", "list", "-s", "work")).out
