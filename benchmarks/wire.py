"""Reads one request of a Redis or NATS client, and returns its name, or None at the end of the stream."""

from typing import BinaryIO


def read_redis_command(stream: BinaryIO) -> str | None:
    line = stream.readline()
    if not line.startswith(b"*"):
        return _first_word(line)
    words = []
    for _ in range(int(line[1:])):
        if not (size := stream.readline()):
            return None
        words.append(stream.read(int(size[1:]) + 2))
    return _first_word(words[0])


def read_nats_operation(stream: BinaryIO) -> str | None:
    line = stream.readline()
    name = _first_word(line)
    if name in ("PUB", "HPUB"):
        stream.read(int(line.split()[-1]) + 2)
    return name


def _first_word(line: bytes) -> str | None:
    return line.split()[0].decode().upper() if line.strip() else None
