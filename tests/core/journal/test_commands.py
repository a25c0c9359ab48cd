"""The recorder knows every Redis command in the package, and refuses any other before it writes."""

import re
from pathlib import Path

import pytest

import sidecar
from tests.core.journal.random_writes import WRITES
from tests.harness.scripts import LuaFailed

PACKAGE = Path(sidecar.__file__).parent
REFUSAL = "the journal cannot record"
# Where a variable names the command, and what it may be.
COMPUTED = {
    "core/lua/runtime/tx.lua": ["HDEL", "HSET", "ZADD", "ZREM"],
    "work/runs/lua/lib/graph.lua": ["HMGET", "HSET"],
    "work/runs/lua/lib/task.lua": ["SADD", "SREM"],
}

_TOKEN = re.compile(r'--.*|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'|[\w.]+|\S')


def arguments_from(tokens):
    """The arguments up to the closing parenthesis, each as its tokens."""
    arguments, depth = [[]], 0
    for token in tokens:
        depth += (token in ("(", "{", "[")) - (token in (")", "}", "]"))
        if depth < 0:
            break
        if depth == 0 and token == ",":
            arguments.append([])
        else:
            arguments[-1].append(token)
    return arguments


def stand_in(argument):
    """A literal as it is, and a number for anything that is computed."""
    text = "".join(argument)
    return text.strip("\"'") if re.fullmatch(r"""-?\d+|"[^"]*"|'[^']*'""", text) else 1


def uses_in(name, text):
    """Each as (command, arguments after the key), or as a complaint if the recorder might never see it."""
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("--")]
    for index, token in enumerate(tokens):
        if token not in ("redis.call", "redis.pcall", "journal.redis", "tx.write"):
            continue
        if tokens[index - 1] == "function":
            continue
        is_called = tokens[index + 1] == "(" or tokens[index - 2 : index] == ["pcall", "("]
        if token == "journal.redis" or not is_called:
            if not name.startswith(("core/lua/runtime/", "core/journal/")):
                yield f"{token} is passed on"
            continue
        naming, *arguments = arguments_from(tokens[index + 2 :])
        literal = re.fullmatch(r'(?:.* and ("\w+") or )?("\w+")', " ".join(naming))
        commands = [it.strip('"') for it in literal.groups() if it] if literal else COMPUTED.get(name)
        if not commands:
            yield f"the command {' '.join(naming)} is computed"
        elif token == "redis.pcall" and commands != ["INFO"]:
            yield f"redis.pcall hides {commands[0]} from the journal"
        else:
            yield from ((command, [stand_in(it) for it in arguments[1:]]) for command in commands)


async def complaints(toy, name, text):
    found, key = [], f"{toy.prefix}key"
    for use in uses_in(name, text):
        if isinstance(use, str):
            found.append(use)
            continue
        command, arguments = use
        if command in ("RENAME", "COPY"):
            arguments[0] = f"{toy.prefix}target"
        try:
            await toy.call("run_commands", [["UNLINK", key], [command, key, *arguments]])
        except LuaFailed as failure:
            # Redis objects to some stand-ins, but only once the recorder has let them through.
            found += re.findall(f"{REFUSAL} this use of \\w+", str(failure))
    return [f"{name}: {it}" for it in found]


def recorded_files():
    """All but those of the journal's own that go around the recorder, to write the keys that it leaves out."""
    files = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.lua")}
    goes_around = re.compile(r"^local redis\b", re.MULTILINE).search
    return {name: text for name, text in files.items() if not (name.startswith("core/journal/") and goes_around(text))}


async def test_the_recorder_takes_every_command_in_the_package(toy):
    assert [it for name, text in recorded_files().items() for it in await complaints(toy, name, text)] == []


@pytest.mark.parametrize(
    "lua, says",
    [
        ('redis.call("INCRBY", tx.key("a", f(b, c)), 1)', "use of INCRBY"),
        ('redis.call(\n  "SET", key, f("a)", b), "XX")', "use of SET"),
        ('redis.call("LTRIM", key, 0, last)', "use of LTRIM"),
        ('redis.call(a and "SADD" or "SMOVE", key, b)', "use of SMOVE"),
        ('pcall(redis.call, "PERSIST", key)', "use of PERSIST"),
        ('redis.pcall("DEL", key)', "hides DEL"),
        ('redis.call("H" .. verb, key)', "is computed"),
        ("local send = redis.pcall\nsend()", "is passed on"),
    ],
)
async def test_a_command_that_the_recorder_would_miss_is_found_in_the_source(toy, lua, says):
    (complaint,) = await complaints(toy, "work/new/lua/script.lua", lua)
    assert says in complaint


async def test_redis_agrees_on_what_only_reads_and_the_random_writes_have_all_the_rest(toy):
    reads = set(re.findall(r"(\w+) = true", (PACKAGE / "core/lua/lib/reads.lua").read_text()))
    writes = {name.upper() for name in await toy.redis.acl_cat("write")}
    used = {use[0] for name, text in recorded_files().items() for use in uses_in(name, text)}

    assert "GET" in reads and "SET" in writes and reads & writes == set()
    assert used - reads == {it.split()[0] for kind in WRITES.values() for it in kind}


@pytest.mark.parametrize(
    "command",
    [
        "INCRBY text 1",
        "set text 2",
        "SET text 2 XX",
        "SET text 2 nx",
        "SET new 2 NX GET",
        "LTRIM list 0 0",
        "ZADD new nx 1 member",
        "RENAME text text",
        "COPY text new DB 1",
    ],
)
async def test_a_write_that_cannot_be_recorded_is_refused_before_it_is_made(toy, command):
    def keyed(line):
        return [toy.prefix + word if word in ("text", "list", "new") else word for word in line.split()]

    async def dumps():
        return [await toy.redis.dump(key) for key in keyed("text list new")]

    await toy.call("run_commands", [keyed("SET text 1"), keyed("RPUSH list a b")])
    before = await dumps()
    with pytest.raises(LuaFailed, match=f"{REFUSAL} this use of {command.split()[0]}"):
        await toy.call("run_commands", [keyed(command)])
    assert await dumps() == before
