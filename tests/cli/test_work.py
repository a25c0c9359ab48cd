import signal

import psutil
import pytest

from sidecar.core.formats.times import parse_time
from sidecar.messaging.transports.sockets import Sockets
from tests.cli.local import probes
from tests.cli.running import EXACT, has_ended
from tests.harness.waiting import eventually


class Gated:
    """A command that notes each of its runs, and has a child that lasts until the test opens the gate."""

    def __init__(self, folder):
        self._runs, self._gate = folder / "runs", folder / "gate"
        self._runs.touch()
        script = '(until [ -e "$1" ]; do sleep 0.05; done) & echo $! >> "$0"; wait; echo done'
        self.argv = ["--", "sh", "-c", script, self._runs, self._gate]

    @property
    def runs(self):
        return len(self._runs.read_text().split())

    async def started(self, count=1):
        """The child of the latest run."""
        await eventually(lambda: self.runs >= count, 30)
        return psutil.Process(int(self._runs.read_text().split()[-1]))

    def open(self):
        self._gate.touch()


@pytest.fixture
def gated(tmp_path):
    return Gated(tmp_path)


async def test_it_subscribes_and_passes_payloads_on_exactly(cli, sidecar):
    (await sidecar.post("/v1/events", f'{{"type":"job.ready","id":"e","data":{EXACT}}}'.encode())).ok()
    worker = await cli.start("work", "a/b", "--types", "job.*", "--emit", "echoed", "--", "cat")
    (event,) = await eventually(lambda: sidecar.events(types="echoed"))
    assert (event["cause"], event["data"]["subscription"], event["data"]["attempt"]) == ("e", "a/b", 1)
    assert EXACT.encode() in (await sidecar.get("/v1/events", types="echoed")).body
    assert len(sidecar.daemon.services[Sockets]._open) == 1
    await worker.stop(signal.SIGINT)


async def test_a_command_may_ignore_its_input_print_text_and_leave_a_child(cli, sidecar):
    await sidecar.publish(data="x" * 400_000)
    await cli.start("work", "work", "--types", "job.*", "--emit", "said", "--", "sh", "-c", "sleep 600 & printf 'a b'")
    (event,) = await eventually(lambda: sidecar.events(types="said"))
    assert event["data"] == "a b"


async def test_only_the_types_of_an_existing_subscription_change(cli, sidecar):
    (await sidecar.put("/v1/budgets/llm", {"limits": {"requests": {"rate": 5, "per": 1}}})).ok()
    flow = {"max_in_flight": 7, "budget": "llm", "max_backlog": 9, "order": "subject", "debounce": 0.25}
    flow["breaker"] = {"failures": 2, "cooldown": 4}
    before = await sidecar.subscribe(ack_timeout=77, max_attempts=3, start="new", backoff={"initial": 2}, **flow)
    assert flow.items() <= before.items()
    (await sidecar.post("/v1/subscriptions/work/pause")).ok()
    for options, types in (([], ["job.>"]), (["--types", "a,b"], ["a", "b"])):
        worker = await cli.start("work", "work", *options, "--", "true")
        await worker.says("Working on")
        assert (before | {"types": types, "paused": True}).items() <= (await sidecar.status()).items()
        await worker.stop()


@pytest.mark.parametrize(
    ("script", "start", "end"),
    [
        ("yes | head -c 200000000 >&2; echo the cause >&2; exit 3", "The command exited with status 3.", "the cause"),
        ("head -c 200000000 /dev/zero", "The command's stdout is too large", "524288."),
        ("head -c 500000 /dev/zero", "The command succeeded, but its ack was refused", "(413 too_large)"),
        ("kill -9 $$", "The command was killed by signal 9", "."),
    ],
)
async def test_a_failure_is_nacked_with_its_cause(cli, sidecar, script, start, end):
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish()
    worker = await cli.start("work", "work", "--", "sh", "-c", script)
    (letter,) = await eventually(sidecar.dead, 30)
    assert letter["error"].startswith(start)
    assert letter["error"].endswith(end)
    assert psutil.Process(worker.process.pid).memory_info().rss < 100 * 2**20


# Children that leave the command's process group, its session, and its tree of processes.
ESCAPES = """
timeout 600 sh -c 'echo $$ >> "$0"; exec sleep 600' "$0" &
(setsid sh -c 'trap "" TERM; echo $$ >> "$0"; exec sleep 600' "$0" > /dev/null 2>&1 &)
until [ -e "$0.fail" ]; do sleep 0.05; done; exit 1
"""


async def test_a_timeout_stops_the_whole_group_and_what_has_left_it(cli, sidecar, tmp_path):
    await sidecar.subscribe(max_attempts=1)
    pids, script = tmp_path / "pids", f'sleep 600 & echo $! >> "$0"{ESCAPES}'
    await cli.start("work", "work", "--timeout", "1s", "--", "sh", "-c", script, pids)
    children = []
    while len(children) < 3:  # on a busy machine, a command may time out before it has started them all
        pids.write_text("")
        await sidecar.publish()
        (letter,) = await eventually(sidecar.dead)
        children = list(map(int, pids.read_text().split()))
        assert "timed out after 1s" in letter["error"]
        assert all(map(probes.has_ended, children))
        (await sidecar.delete(f"/v1/dead/{letter['id']}")).ok()


@pytest.mark.parametrize("end", ["failure", "kill"])
async def test_no_descendant_runs_on_beside_the_next_attempt(cli, sidecar, tmp_path, end):
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish()
    (pids := tmp_path / "pids").touch()
    worker = await cli.start("work", "work", "--", "sh", "-c", ESCAPES, pids)
    await eventually(lambda: len(pids.read_text().split()) == 2, 30)
    children = [psutil.Process(int(pid)) for pid in pids.read_text().split()]

    if end == "kill":
        worker.process.kill()
        await eventually(lambda: all(map(has_ended, children)))
    else:
        (tmp_path / "pids.fail").touch()
        await eventually(sidecar.dead)
        assert all(map(has_ended, children))


async def test_stopping_one_command_spares_anothers_orphan(cli, sidecar, tmp_path):
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish(id="stays")
    (pid := tmp_path / "pid").touch()
    script = 'grep -q stays || exit 1; (setsid sleep 600 > /dev/null 2>&1 & echo $! > "$0"); sleep 600'
    await cli.start("work", "work", "--concurrency", 2, "--", "sh", "-c", script, pid)
    orphan = psutil.Process(int(await eventually(pid.read_text, 30)))

    await sidecar.publish(id="fails")
    await eventually(sidecar.dead)

    assert not has_ended(orphan)


async def test_a_commands_stderr_is_shown_as_text_while_it_runs(cli, sidecar, tmp_path):
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    script = r"""printf 'one\r\n\033[2Jtwo\n' >&2; until [ -e "$0" ]; do sleep 0.05; done; printf last >&2"""
    worker = await cli.start("work", "work", "--", "sh", "-c", script, tmp_path / "go")
    await worker.says("two")
    (tmp_path / "go").touch()
    await worker.says("acked")

    shown = [line.partition(" ")[2] for line in worker.err.splitlines() if " | " in line]
    assert shown == ["e | one", "e | \\x1b[2Jtwo", "e | last"]


async def test_a_lost_delivery_stops_the_whole_group(cli, sidecar, gated):
    await sidecar.subscribe()
    await sidecar.publish()
    worker = await cli.start("work", "work", *gated.argv)
    child = await gated.started()
    (delivery,) = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
    await sidecar.nack(delivery, outcome="dead")
    await eventually(lambda: has_ended(child))
    await worker.says("dropped")


async def test_the_claim_outlasts_its_ack_timeout(fleet, cli, sidecar, gated):
    await sidecar.subscribe(ack_timeout=12)
    await sidecar.publish()
    worker = await cli.start("work", "work", *gated.argv)
    await gated.started()

    async def is_extended():
        held = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
        return held and parse_time(held[0]["expires_at"]) > await fleet.now() + 11

    for _ in range(3):
        await fleet.advance("4s")
        await eventually(is_extended, interval=0.1)
    assert await sidecar.next() == []
    gated.open()
    await worker.says("(attempt 1) acked")


async def test_sigterm_finishes_what_runs_and_touches_nothing_else(cli, sidecar, gated):
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish_many(5)
    worker = await cli.start("work", "work", "--concurrency", "2", *gated.argv)
    await gated.started(2)
    worker.process.terminate()
    await worker.says("Finishing 2")
    gated.open()
    await worker.exits()
    assert gated.runs == 2
    assert [(it["event"]["id"], it["attempt"]) for it in await sidecar.next(max=5)] == [("e2", 1), ("e3", 1), ("e4", 1)]


async def test_a_second_signal_gives_the_work_back(cli, sidecar, gated):
    await sidecar.subscribe()
    await sidecar.publish()
    worker = await cli.start("work", "work", "--concurrency", "2", *gated.argv)
    child = await gated.started()
    worker.process.terminate()
    await worker.says("Finishing 1")
    await worker.stop(code=1)
    assert has_ended(child)
    assert (await sidecar.take())["attempt"] == 1


async def test_a_killed_worker_ends_its_command_and_frees_the_event_within_15_seconds(fleet, cli, sidecar, gated):
    await sidecar.subscribe()
    await sidecar.publish()
    worker = await cli.start("work", "work", *gated.argv)
    child = await gated.started()
    worker.process.kill()
    await eventually(lambda: has_ended(child) and not sidecar.daemon.services[Sockets]._open)
    for step in ("12s", "3s"):  # the claim, and the backoff
        await fleet.advance(step)
    assert (await sidecar.take(wait=0))["attempt"] == 2


@pytest.mark.parametrize("concurrency", [1, 2])
async def test_a_claim_that_lapsed_during_a_restart_is_not_run_again(fleet, sidecar, bare_cli, gated, concurrency):
    restarting = await fleet.spawn()
    await sidecar.subscribe(ack_timeout=2)
    await sidecar.publish()
    options = ["--emit", "done", "--concurrency", concurrency]
    worker = await bare_cli.start("work", "work", *options, *gated.argv, SIDECAR_URL=restarting.url)
    await gated.started()
    restarting.kill()
    gated.open()
    await sidecar.until_status(in_flight=0, backlog=1)
    restarting.launch()
    await worker.says("acked")
    await sidecar.until_status(in_flight=0, backlog=0)
    assert (gated.runs, len(await sidecar.events(types="done"))) == (1, 1)


async def test_it_waits_for_its_sidecar_and_keeps_its_claim_through_a_restart(fleet, bare_cli, gated, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    variables = {"SIDECAR_URL": f"unix:{path}", "SIDECAR_API_TOKEN": "a-long-enough-token"}
    worker = await bare_cli.start("work", "work", "--types", "job.*", *gated.argv, **variables)
    await worker.says("Trying again.")
    first = await fleet.start(socket=path, api_token="a-long-enough-token")
    await worker.says("Working on work")
    assert worker.err.count("Cannot reach a sidecar") == 1
    await first.publish()
    await gated.started()

    await first.stop()
    second = await fleet.start(socket=path, api_token="a-long-enough-token")

    await eventually(lambda: second.daemon.services[Sockets]._open)
    assert await second.next() == []
    gated.open()
    await worker.says("(attempt 1) acked")


async def test_it_outlasts_a_redis_outage(own_fleet, bare_cli, gated):
    sidecar = await own_fleet.start()
    await sidecar.publish(id="before")
    options = ["--types", "job.*", "--concurrency", "2"]
    worker = await bare_cli.start("work", "work", *options, *gated.argv, SIDECAR_URL=sidecar.url)
    child = await gated.started()
    own_fleet.redis.stop()
    gated.open()
    await eventually(lambda: has_ended(child))
    await sidecar.publish(id="during")
    own_fleet.redis.start()
    await eventually(lambda: worker.err.count(" acked") == 2, 30)
    assert gated.runs == 2


async def test_what_cannot_work_fails_at_once_with_one_line(cli, sidecar):
    assert "Cannot run" in await cli.fails("work", "work", "--", "no-such-program")
    assert "--emit" in await cli.fails("work", "work", "--emit", "a.*", "--", "cat")
    assert "--emit" in await cli.fails("work", "work", "--emit", "sidecar.a", "--", "cat")
    assert (await sidecar.get("/v1/subscriptions")).ok()["subscriptions"] == []


async def test_a_script_without_its_interpreter_costs_no_attempt(cli, sidecar, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    await sidecar.publish()
    assert "Cannot run" in (await cli.run("work", "work", "--types", "job.*", "--", script, code=1)).err
    assert (await sidecar.take())["attempt"] == 1
