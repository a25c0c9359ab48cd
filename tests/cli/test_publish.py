import json

from tests.cli.running import EXACT


async def test_an_event_keeps_its_payload_and_attributes(cli, sidecar):
    options = ["--id", "é 1", "--subject", "s", "--run", "r", "--source", "me", "--ext", "tenant=a=b", "--json"]
    assert (await cli.run("publish", "job.ready", EXACT, *options)).json["duplicate"] is False
    assert "Duplicate" in (await cli.run("publish", "job.ready", "--id", "é 1", "--source", "me")).out

    (event,) = await sidecar.events()
    assert {"id": "é 1", "subject": "s", "run": "r", "source": "me", "tenant": "a=b"}.items() <= event.items()
    assert EXACT.encode() in (await sidecar.get("/v1/events")).body


async def test_a_subject_and_a_source_may_be_as_long_as_the_api_allows(cli, sidecar):
    await cli.run("publish", "job.ready", "--subject", "s" * 300, "--source", "u" * 300)

    (event,) = await sidecar.events()
    assert (event["subject"], event["source"]) == ("s" * 300, "u" * 300)


async def test_priority_and_notbefore_decide_when_an_event_is_dispatched(cli, sidecar):
    await sidecar.subscribe()
    await cli.run("publish", "job.ready", "--id", "last", "--priority", "0")
    await cli.run("publish", "job.ready", "--id", "later", "--priority", "9", "--notbefore", "1h")
    await sidecar.publish(id="usual")
    assert await sidecar.work_off() == ["usual", "last"]


async def test_a_full_backlog_is_one_line_that_names_the_subscription(cli, sidecar):
    await sidecar.subscribe("slow", max_backlog=1)
    await sidecar.publish()
    line = await cli.fails("publish", "job.ready")
    assert all(part in line for part in ("Not published", "'slow'", "429 backlog_full", "sidecar status"))


async def test_data_is_json_if_it_parses_and_else_text(cli, sidecar):
    await cli.run("publish", "a", "--data", "hello")
    await cli.run("publish", "a", "-", input="[1]\n")
    await cli.run("publish", "a", "[1]", "--text")
    assert [event["data"] for event in await sidecar.events()] == ["hello", [1], "[1]"]


async def test_whole_events_come_from_a_file_or_stdin(cli, sidecar, tmp_path):
    (tmp_path / "many.json").write_text(json.dumps([{"type": "many"}] * 501, indent=1))
    first = await cli.run("publish", "--file", tmp_path / "many.json", "--id", "k", "--json")
    again = await cli.run("publish", "--file", tmp_path / "many.json", "--id", "k", "--json")
    assert [it["id"] for it in first.json["events"]] == [f"k-{number}" for number in range(501)]
    assert all(it["duplicate"] for it in again.json["events"])

    await cli.run(
        "publish", "-", "--run", "r", input=f'{{"type":"line","data":{EXACT}}}\n{{"type":"line","run":"own"}}'
    )
    assert [event["run"] for event in await sidecar.events(types="line")] == ["r", "own"]
    assert EXACT.encode() in (await sidecar.get("/v1/events", types="line")).body


async def test_bad_input_is_one_line_and_publishes_nothing(cli, sidecar):
    for arguments, input, cause in [
        (["a", '{"a":'], "", "not valid JSON"),
        (["not a type"], "", "400 invalid_request"),
        (["a", "-"], "x" * 600_000, "413 too_large"),
        (["a", "\udcff"], "", "UTF-8"),
        (["-"], '{"type":"a"}\nnonsense', "line 2"),
        (["-"], "[1]", "not a JSON object"),
        (["a", "--notbefore", "soon"], "", "--notbefore"),
        ([], "", "TYPE"),
    ]:
        assert cause in await cli.fails("publish", *arguments, input=input)
        assert await sidecar.events() == []


async def test_after_an_outage_the_id_that_it_names_makes_a_repeat_safe(own_fleet, bare_cli):
    sidecar = await own_fleet.start()
    bare_cli.variables["SIDECAR_URL"] = sidecar.url
    own_fleet.nats.stop()
    line = await bare_cli.fails("publish", "a")
    assert "503" in line
    event_id = line.rpartition("--id ")[2]

    own_fleet.nats.start()
    await sidecar.until_ready()
    await bare_cli.run("publish", "a", "--id", event_id)
    assert [event["id"] for event in await sidecar.events()] == [event_id]
