"""Running the `sidecar` command without blocking the loop that the test's sidecars are on."""

import asyncio
import itertools
import json
import signal
from contextlib import suppress

import psutil

from tests.harness import forking
from tests.harness.fleet import SIDECAR, clean_environment
from tests.harness.waiting import eventually

# Everything here would change in a round trip through Python's own JSON types.
EXACT = '{"z":1.0,"a":123456789012345678901234567890,"e":1E2,"s":"\\u00e9"}'
HOSTILE = "[bold red]x[/] \x1b[2J\x9b"

# These import nearly all of the daemon, so `Cli.run` forks them. `Cli.start` always takes a new interpreter.
_HEAVY = ("backup", "restore", "doctor", "recover")
# These start processes, or live on their signals and pipes, so they are never forked.
_HOSTS = ("demo", "dev", "serve", "work", "step", "mcp", "lease")
_tried = set()


def _may_fork(command, variables):
    """Any other command is forked once it has run in a new interpreter, which shows that it imports what it needs."""
    if command in _HEAVY:
        return forking.can_run(variables)
    was_tried = command in _tried
    _tried.add(command)
    return was_tried and command not in _HOSTS and all(name.startswith("SIDECAR_") for name in variables)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Command:
    """Its output goes to files, which can be read while it runs."""

    def __init__(self, process, out_file, err_file):
        self.process = process
        self._out_file = out_file
        self._err_file = err_file

    @property
    def out(self):
        return self._out_file.read_text()

    @property
    def err(self):
        return self._err_file.read_text()

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def out_bytes(self):
        return self._out_file.read_bytes()

    async def says(self, text, timeout=30):
        await eventually(lambda: text in self.out + self.err, timeout)

    async def reaches(self, trap):
        try:
            await trap.sprung()
        except TimeoutError:
            raise AssertionError(self.err) from None

    async def exits(self, code=0, timeout=60):
        assert await asyncio.wait_for(self.process.wait(), timeout) == code, self.out + self.err
        assert "Traceback" not in self.err, self.err
        return self

    async def stop(self, number=signal.SIGTERM, code=0):
        self.process.send_signal(number)
        return await self.exits(code)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


class _Fork(forking.Fork):
    async def wait(self):
        await eventually(lambda: self.poll() is not None, 180, interval=0.01)
        return self.poll()


class Cli:
    def __init__(self, folder):
        self.variables = {}
        self._folder = folder
        self._commands = []
        self._numbers = itertools.count()

    def _files(self, *names):
        number = next(self._numbers)
        return [self._folder / f"command-{number}.{name}" for name in names]

    async def fork(self, *arguments, input="", **variables):
        """Like `start`, but it spares the imports and has the test's `timing`."""
        await asyncio.to_thread(forking.prepare)
        out_file, err_file, in_file = self._files("out", "err", "in")
        in_file.write_text(input)
        environment = clean_environment(**self.variables | variables)
        process = _Fork(list(map(str, arguments)), environment, out_file, err_file, in_file)
        self._commands.append(Command(process, out_file, err_file))
        return self._commands[-1]

    async def start(self, *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=None, **variables):
        out_file, err_file = self._files("out", "err")
        with out_file.open("wb") as out, err_file.open("wb") as err:
            process = await asyncio.create_subprocess_exec(
                *SIDECAR,
                *map(str, arguments),
                env=clean_environment(**self.variables | variables),
                stdin=stdin,
                stdout=out if stdout is None else stdout,
                stderr=err,
            )
        self._commands.append(Command(process, out_file, err_file))
        return self._commands[-1]

    async def run(self, *arguments, input="", code=0, **variables):
        if _may_fork(arguments[0], self.variables | variables):
            command = await self.fork(*arguments, input=input, **variables)
        else:
            command = await self.start(*arguments, stdin=asyncio.subprocess.PIPE, **variables)
            await command.process.communicate(input.encode())
        return await command.exits(code)

    async def fails(self, *arguments, **options):
        """Assert that it fails with one line, and return that."""
        command = await self.run(*arguments, code=1, **options)
        (line,) = command.err.splitlines()
        return line

    async def close(self):
        for command in self._commands:
            with suppress(ProcessLookupError):
                command.process.kill()
            await command.process.wait()
