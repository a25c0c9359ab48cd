import asyncio
import os
import pty
import signal
import sys
from contextlib import suppress

import psutil

from sidecar.cli.client import Client
from sidecar.cli.leasing import holder
from sidecar.cli.leasing.terms import Terms, now
from tests.cli.running import has_ended
from tests.harness.fleet import SIDECAR, clean_environment
from tests.harness.waiting import eventually

LEASE = "/v1/leases/job"
# The command keeps real time. With this, it rides out a stall of 6 s, and is killed a second before the lease ends.
TTL = 12
# It notes SIGTERM and goes on, and has an orphan in another session that ignores it.
STUBBORN = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if orphan := os.fork():
        print(orphan, flush=True)
        os._exit(0)
else:
    os.wait()
    signal.signal(signal.SIGTERM, lambda *_: print("terminated", flush=True))
    print(os.getpid(), "started", flush=True)
time.sleep(120)
"""


async def start_stubborn(cli, *options, name="job"):
    """The running `sidecar lease`, and the command's processes."""
    command = await cli.start("lease", name, *options, "--", sys.executable, "-Sc", STUBBORN)
    await command.says("started\n")
    return command, [psutil.Process(int(pid)) for pid in command.out.split()[:2]]


async def start_cat(cli, *options):
    """A command that lasts until its input is closed."""
    script = "echo started; cat"
    return await cli.start("lease", "job", *options, "--", "sh", "-c", script, stdin=asyncio.subprocess.PIPE)


async def finish(cat):
    cat.process.stdin.close()
    await cat.exits()


async def state(sidecar):
    return (await sidecar.get(LEASE)).ok()


async def until_waiting(sidecar):
    async def waiting():
        return (await state(sidecar))["waiting"]

    await eventually(waiting)


async def test_the_command_gets_its_streams_and_the_fence_and_gives_its_status(cli, sidecar):
    script = 'cat; echo "$LEASE_NAME $LEASE_FENCE" >&2; sleep 120 & echo $!; exit 3'
    command = await cli.run("lease", "job", "--", "sh", "-c", script, input="hello\n", code=3)
    (greeting, left_behind), (name, fence) = command.out.split(), command.err.split()
    assert (greeting, name) == ("hello", "job")
    with suppress(psutil.NoSuchProcess):
        assert has_ended(psutil.Process(int(left_behind)))
    assert (await sidecar.post(LEASE)).ok()["fence"] > int(fence) > 0


async def test_a_command_that_does_not_get_its_lease_is_not_run(cli, sidecar, nowhere):
    (await sidecar.post(LEASE)).ok()
    cases = [
        ([], 75, "add --wait"),
        (["--wait", "200ms"], 75, "Gave up after"),
        (["--permits", "2"], 69, "'permits'"),
        (["--url", nowhere], 69, "Cannot reach"),
        (["--ttl", "0"], 1, "--ttl"),
    ]
    for options, code, cause in cases:
        command = await cli.run("lease", "job", *options, "--", "echo", "ran", code=code)
        assert (command.out, cause in command.err, command.err.count("\n")) == ("", True, 1)


async def test_a_command_that_cannot_start_leaves_the_lease_free(cli, sidecar, tmp_path):
    (tmp_path / "junk").write_bytes(b"\0")
    (tmp_path / "junk").chmod(0o700)
    await cli.run("lease", "job", "--", tmp_path / "missing", code=127)
    await cli.run("lease", "job", "--", tmp_path / "junk", code=126)
    assert (await state(sidecar))["holders"] == []


async def test_a_waiter_may_wait_longer_than_its_ttl_and_its_max_hold(cli, sidecar):
    first = await start_cat(cli, "--ttl", TTL)
    await first.says("started")
    second = await cli.start("lease", "job", "--wait", "1h", "--max-hold", TTL, "--", "echo", "ran")
    await until_waiting(sidecar)
    joined = now()
    await eventually(lambda: now() > joined + TTL)  # the first outlives its ttl meanwhile
    assert second.out == ""
    await finish(first)
    assert (await second.exits()).out == "ran\n"


async def test_a_long_wait_is_made_of_several_calls_and_the_hold_has_no_limit(sidecar, monkeypatch):
    monkeypatch.setattr(holder, "WAIT_SECONDS", 0.05)
    (await sidecar.post(LEASE, {"ttl": 0.5})).ok()
    ours = holder.Holder(Client(sidecar.url), "job", Terms.of(30, 1, None))
    await asyncio.to_thread(ours.acquire, 3600)
    token = ours.variables["LEASE_TOKEN"]
    assert (await sidecar.post(f"{LEASE}/renew", {"token": token, "ttl": "36000d"})).ok()["expires_at"] > "2100"


async def test_permits_let_several_run_and_signals_reach_the_command(cli, sidecar):
    script = "trap 'exit 7' INT; echo started; sleep 120 & wait"
    commands = [await cli.start("lease", "job", "--permits", "2", "--", "sh", "-c", script) for _ in range(2)]
    for command in commands:
        await command.says("started")
    await commands[0].stop(signal.SIGINT, code=7)
    await commands[1].stop(signal.SIGTERM, code=128 + signal.SIGTERM)
    assert (await state(sidecar))["holders"] == []


async def test_the_whole_tree_has_ended_before_the_next_holder_starts(fleet, sidecar, cli):
    async def suffer(fault):
        own = await fleet.spawn() if fault.startswith("sidecar") else sidecar
        options = ["--max-hold", 20] if fault == "max-hold" else ["--ttl", TTL]
        command, tree = await start_stubborn(cli, "--url", own.url, *options, name=fault)
        if fault != "max-hold":
            victim = command if own is sidecar else own
            victim.process.send_signal(signal.SIGSTOP if fault.endswith("frozen") else signal.SIGKILL)

        (await sidecar.post(f"/v1/leases/{fault}", {"wait": 50})).ok()
        assert all(map(has_ended, tree)), fault
        if fault == "lease-frozen":
            command.process.send_signal(signal.SIGCONT)
        if fault != "lease-killed":
            await command.exits(76)
            assert "terminated" in command.out, fault
            assert ("--max-hold" if fault == "max-hold" else "could not be renewed") in command.err

    # Side by side, since each waits for its lease to expire.
    async with asyncio.TaskGroup() as faults:
        for fault in ("max-hold", "sidecar-frozen", "sidecar-killed", "lease-frozen", "lease-killed"):
            faults.create_task(suffer(fault))


async def test_the_command_is_stopped_while_redis_is_away(own_fleet, bare_cli):
    sidecar = await own_fleet.start()
    command, tree = await start_stubborn(bare_cli, "--url", sidecar.url, "--ttl", TTL)
    own_fleet.redis.stop()
    await eventually(lambda: all(map(has_ended, tree)), timeout=TTL)
    await command.exits(76)


async def test_a_broken_lease_stops_the_command(cli, sidecar):
    command, tree = await start_stubborn(cli, "--ttl", TTL)
    (await sidecar.delete(LEASE)).ok()
    assert "broken" in (await command.exits(76)).err
    assert all(map(has_ended, tree))


async def test_the_command_does_not_outlive_its_warden(cli):
    command, tree = await start_stubborn(cli)
    tree[1].parent().kill()
    await command.exits(76)
    assert all(map(has_ended, tree))


async def test_a_holder_and_a_waiter_ride_out_a_restart(fleet, sidecar, cli):
    own = await fleet.spawn()
    first = await start_cat(cli, "--url", own.url, "--ttl", "30")
    await first.says("started")
    second = await cli.start("lease", "job", "--url", own.url, "--wait", "60", "--", "true")
    await until_waiting(sidecar)
    own.terminate()
    await own.exit_code()
    before = (await state(sidecar))["holders"]
    own.launch()

    async def is_renewed():
        return (await state(sidecar))["holders"][0]["expires_at"] > before[0]["expires_at"]

    await eventually(is_renewed)
    await finish(first)
    await second.exits()


async def test_the_command_has_the_terminal_and_gets_ctrl_c_once(sidecar):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("read", open("/dev/tty").readline().strip(), flush=True)
while signal.sigwait([signal.SIGINT, signal.SIGUSR1]) == signal.SIGINT:
    print("interrupted", flush=True)
"""
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    argv = [*SIDECAR, "lease", "job", "--url", sidecar.url, "--", sys.executable, "-Sc", script]
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-Sc", login, *argv, stdin=terminal, env=clean_environment()
    )
    screen = bytearray()

    def shows(text):
        with suppress(OSError):
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    try:
        os.write(keyboard, b"hello\n")
        await eventually(lambda: shows(b"read hello"))
        os.write(keyboard, b"\x03")
        await eventually(lambda: shows(b"interrupted"))
        process.send_signal(signal.SIGUSR1)  # takes the same way as a forwarded Ctrl-C would, and after it
        assert await asyncio.wait_for(process.wait(), 60) == 0
        assert shows(b"interrupted") and screen.count(b"interrupted") == 1
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        os.close(keyboard)
        os.close(terminal)
