"""The parser of requests, on seeded changes to good ones."""

import json
import random

from fuzz.targets import TARGETS

_ODD = [
    None,
    True,
    -1,
    2**70,
    1e300,
    "",
    " ",
    "\0",
    "é" * 300,
    "ROLE_USER",
    "1.1",
    "2030-02-30T00:00:00Z",
    [],
    {},
    [{}],
]
_NAMES = ["text", "data", "raw", "url", "task_id", "contextId", "historyLength", "role", "parts", "id", "status"]


def changed(value, chance):
    if chance.random() < 0.06:
        return chance.choice(_ODD)
    if isinstance(value, list):
        return [changed(it, chance) for it in value]
    if isinstance(value, dict):
        extra = {chance.choice(_NAMES): chance.choice(_ODD)} if chance.random() < 0.15 else {}
        return {name: changed(it, chance) for name, it in value.items() if chance.random() > 0.03} | extra
    return value


def test_a_request_is_refused_with_a_code_or_read_as_a_plain_parser_reads_it():
    chance, (check, seeds) = random.Random(18), TARGETS["a2a"]
    for _ in range(4000):
        body = bytearray(json.dumps(changed(json.loads(chance.choice(seeds)), chance)).encode())
        if chance.random() < 0.2:
            at = chance.randrange(len(body))
            body[at : at + chance.randrange(3)] = chance.choice([b"", b'"', b"\\ud800", b"\xff", b"1e999", b"}"])
        check(bytes(body))
