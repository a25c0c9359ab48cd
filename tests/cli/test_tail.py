import json
import os
import signal

from tests.cli.running import EXACT, HOSTILE
from tests.messaging.events.test_following import trim


def ids(command):
    return [json.loads(line)["id"] for line in command.out.splitlines()]


async def test_without_following_it_prints_the_part_of_the_log_that_is_asked_for(cli, sidecar):
    many = await sidecar.publish_many(600)
    mark = await sidecar.publish("other", id="mark", run="r")
    (await sidecar.post("/v1/events", f'{{"type":"other","id":"last","data":[\n{EXACT}]}}'.encode())).ok()

    assert ids(await cli.run("tail", "--no-follow", "--json", "--types", "job.*,none")) == many
    assert ids(await cli.run("tail", "--no-follow", "--json", "--run", "r")) == ["mark"]
    rest = await cli.run("tail", "--no-follow", "--json", "--after", mark["sequence"])
    assert ids(rest) == ["last"]
    assert EXACT in rest.out


async def test_it_follows_from_now_and_through_a_restart(fleet, sidecar, bare_cli):
    restarting = await fleet.spawn()
    await sidecar.publish(id="old")
    tail = await bare_cli.start("tail", "--json", SIDECAR_URL=restarting.url)
    await tail.says("Waiting for events")
    restarting.kill()
    await sidecar.publish(id="meanwhile")
    restarting.launch()
    await tail.says("meanwhile")
    await sidecar.publish(id="after")
    await tail.says('"after"')
    assert ids(await tail.stop(signal.SIGINT, code=-signal.SIGINT)) == ["meanwhile", "after"]


async def test_an_events_text_stays_text(cli, sidecar):
    await sidecar.publish(data=HOSTILE + "\nmore")
    (line,) = (await cli.run("tail", "--no-follow")).out.splitlines()
    assert line.endswith(r"[bold red]x[/] \x1b[2J\x9b\nmore")


async def test_a_closed_pipe_ends_it_quietly(cli, sidecar):
    await sidecar.publish()
    reading, writing = os.pipe()
    os.close(reading)
    tail = await cli.start("tail", "--from-start", stdout=writing)
    os.close(writing)
    assert (await tail.exits(1)).err == ""


async def test_it_says_what_was_trimmed_before_it_could_be_read(fleet, cli, sidecar):
    await sidecar.publish_many(6)
    await trim(fleet, 5)

    tail = await cli.run("tail", "--no-follow", "--json", "--after", "1")
    assert ids(tail) == ["e4", "e5"]
    assert "gap: the events 2 to 4" in tail.err
