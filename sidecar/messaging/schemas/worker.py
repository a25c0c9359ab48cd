"""The checking process: answers questions from standard input, each within the limits or not at all."""

import resource
import signal
import sys
from contextlib import suppress

import msgspec

from sidecar.messaging.schemas.protocol import CPU_SECONDS, LENGTH, MEMORY_BYTES, Question, Verdict, frame


def main() -> None:
    try:
        from sidecar.messaging.schemas.judge import Judge
    except ImportError as error:
        _send(Verdict(str(error)))
        return
    _limit_resources()
    judge, decode, questions = Judge(), msgspec.msgpack.Decoder(Question).decode, sys.stdin.buffer
    _send(Verdict())
    while header := questions.read(LENGTH.size):
        question = decode(questions.read(*LENGTH.unpack(header)))
        # CPU time, so that a busy machine refuses nothing more. The signal ends the process, even in native code.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        verdict = judge.answer(question)
        signal.setitimer(signal.ITIMER_PROF, 0)
        _send(verdict)


def _limit_resources() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    sys.set_int_max_str_digits(0)  # the limit on CPU time covers what this guards against
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # not every system has it
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def _send(verdict: Verdict) -> None:
    sys.stdout.buffer.write(frame(verdict))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
