"""The sidecar's end of the checking process, which starts with the first question.

A validator is native code that cannot be interrupted, and no inspection of a schema bounds what it does with all data.
In a process of its own it can run out of time, memory or stack, and only that one check fails.
"""

import asyncio
import logging
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from sidecar.core.errors import BackendUnavailable
from sidecar.core.tasks.background import Background
from sidecar.messaging.schemas.models import Schema
from sidecar.messaging.schemas.protocol import CPU_SECONDS, LENGTH, MEMORY_BYTES, Question, Validate, Verdict, frame

log = logging.getLogger(__name__)

_TOO_COSTLY = f"the check takes more than its limit of {CPU_SECONDS:g} s of CPU time or {MEMORY_BYTES >> 20} MiB"
_SILENCE_SECONDS = 20  # for a process that is stopped or starved, and so uses no CPU time
_ENDED = (asyncio.IncompleteReadError, ConnectionError)

_decode = msgspec.msgpack.Decoder(Verdict).decode


class Checker:
    def __init__(self, background: Background) -> None:
        self.process: Process | None = None
        self._background = background
        self._questions: asyncio.Queue[tuple[Question, bytes, asyncio.Future[Verdict | None]]] = asyncio.Queue()
        self._is_serving = False

    async def validate(self, schema: Schema, data: bytes) -> Verdict:
        return await self.ask(Validate(schema.digest, data), schema.document)

    async def ask(self, question: Question, schema_if_needed: bytes = b"") -> Verdict:
        if not self._is_serving:
            self._is_serving = True
            self._background.loop(self._serve())
        answer: asyncio.Future[Verdict | None] = asyncio.get_running_loop().create_future()
        self._questions.put_nowait((question, schema_if_needed, answer))
        if (verdict := await answer) is None:
            raise BackendUnavailable("The process that checks schemas does not answer; the sidecar's log says why.")
        return verdict

    async def _serve(self) -> None:
        try:
            while True:
                question, schema, answer = await self._questions.get()
                if answer.done():
                    continue
                verdict = None
                try:
                    async with asyncio.timeout(_SILENCE_SECONDS):
                        verdict = await self._decide(question, schema)
                except (OSError, *_ENDED) as error:
                    log.warning("the schema checker failed", extra={"reason": repr(error)})
                    await self._stop()
                if not answer.done():
                    answer.set_result(verdict)
        finally:
            await self._stop()

    async def _decide(self, question: Question, schema: bytes) -> Verdict:
        while True:
            is_fresh = self.process is None
            process = self.process or await self._start()
            try:
                verdict = await _exchange(process, question)
                if verdict.needs_schema and isinstance(question, Validate):
                    verdict = await _exchange(process, Validate(question.digest, question.data, schema))
                return verdict
            except _ENDED:
                status = await process.wait()
                await self._stop()
                log.warning("the schema checker ended", extra={"status": status})
                # One that had done other work may have been killed, or filled by that work: a fresh one decides.
                if is_fresh or status == -signal.SIGPROF:
                    return Verdict(_TOO_COSTLY)

    async def _start(self) -> Process:
        # It finds the modules that this process does, and has no use for the settings and their secrets.
        environment = {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH", "PYTHONHOME"}}
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        command = (sys.executable, "-P", "-m", "sidecar.messaging.schemas.worker")
        # Its own session keeps a Ctrl-C from it while the sidecar drains. It ends when its input does.
        self.process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
        )
        if failure := (await _receive(self.process)).objection:
            raise ChildProcessError(failure)
        return self.process

    async def _stop(self) -> None:
        process, self.process = self.process, None
        if process and process.stdin:
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _exchange(process: Process, question: Question) -> Verdict:
    if process.stdin is None or process.stdin.is_closing():
        raise BrokenPipeError
    process.stdin.write(frame(question))
    return await _receive(process)


async def _receive(process: Process) -> Verdict:
    assert process.stdout
    (size,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
    return _decode(await process.stdout.readexactly(size))
