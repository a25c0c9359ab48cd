"""A damaged journal is named, and never replayed as if it were sound."""

import random

import msgspec
import pytest

from sidecar.core.errors import BackendUnavailable
from sidecar.core.journal.messages import verified, with_checksum
from sidecar.core.journal.status import Status
from tests.harness import faults, oracle
from tests.work.state.calls import path, put, value

LETTER = 16  # its place in a piece


def changed_bytes(chance, data):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + chance.randbytes(3) + data[at + 3 :],
            data[:at] + chance.randbytes(1) + data[at:],
            data[:at] + data[at + 1 :],
        ]
    )


def repacked(body, change):
    """The message with `change` made to its list of pieces."""
    fields = msgspec.msgpack.decode(body, type=dict[str, msgspec.Raw])
    # Lua packs bytes as strings, which need not be UTF-8.
    pieces = [
        bytes(it)[{0xD9: 2, 0xDA: 3, 0xDB: 5}.get(bytes(it)[0], 1) :]
        for it in msgspec.msgpack.decode(fields["pieces"], type=list[msgspec.Raw])
    ]
    fields["pieces"] = [msgspec.Raw(b"\xdb" + len(it).to_bytes(4) + it) for it in change(pieces)]
    return msgspec.msgpack.encode(fields)


async def test_a_changed_message_fails_its_checksum_and_a_broken_record_stops_the_replay(toy):
    await toy.append()
    before, key = await toy.copy(), toy.prefix
    writes = [
        ["SET", f"{key}a", "text", "PX", 3_600_000],
        ["HSET", f"{key}b", "field", "é"],
        ["ZADD", f"{key}c", 1.5, "member"],
        ["RPUSH", f"{key}d", 1, 2],
        ["RENAME", f"{key}d", f"{key}e"],
    ]
    await toy.batch([("run_commands", writes)])
    await toy.batch([("run_commands", writes)], most_bytes=50)  # a beginning, a middle and an end
    await toy.append()
    body, chance = toy.messages[-1], random.Random(1)

    stored = with_checksum(body)
    flipped = (int.from_bytes(stored) ^ 1 << bit for bit in range(8 * len(stored)))
    for damaged in (*(it.to_bytes(len(stored)) for it in flipped), *(stored[:it] for it in range(len(stored)))):
        with pytest.raises(BackendUnavailable, match="checksum"):
            verified(damaged)

    async def replayed(change):
        """As if the damage had come before the checksum. A script that fails raises."""
        toy.messages[-1], copy = repacked(body, change), await before.copy()
        try:
            status = msgspec.convert(await toy.catch_up(copy), Status)
            assert bool(status.diverged) == (status.position == len(toy.messages)), status
            return status.diverged or await oracle.differences(toy.redis, toy.prefix, copy.prefix)
        finally:
            await oracle.remove_keys(toy.redis, copy.prefix)

    def of_one(index, change):
        return lambda pieces: [*pieces[:index], *change(pieces[index]), *pieces[index:][1:]]

    def with_record(record):
        return of_one(0, lambda it: [it[: LETTER + 1] + record])

    try:
        assert await replayed(list) == []
        for index in range(4):
            for change in (
                lambda it: [],
                lambda it: [it, it],
                lambda it: [it[:LETTER]],
                lambda it: [it[:LETTER] + b"?" + it[LETTER + 1 :]],
                lambda it: [it[:LETTER] + b"X" + it[LETTER + 1 :]],
            ):
                assert isinstance(await replayed(of_one(index, change)), str), index
        for record in (None, {"a": 1}, [1], [[]], [["SET", "a"]], [["NONE", "a"]], [["HSET", "meta", {}, 1]]):
            assert isinstance(await replayed(with_record(msgspec.msgpack.encode(record))), str), record
        for record in (b"", b"\x91", b"\x90\x90", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xc1"):
            assert isinstance(await replayed(with_record(record)), str), record[:9]
        for _ in range(100):
            await replayed(of_one(chance.randrange(4), lambda it: [changed_bytes(chance, it)]))
    finally:
        await oracle.remove_keys(toy.redis, before.prefix)


async def test_a_sidecar_stays_closed_and_names_the_damage_until_the_journal_is_whole(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await put(sidecar, "owed", "100 dollars")
    await put(sidecar, "later", 1)
    await sidecar.stop()
    name = own_fleet.namespace.stream("journal")

    async with own_fleet.jetstream() as jetstream:
        info = await jetstream.stream_info(name)
        messages = [await jetstream.get_msg(name, it) for it in range(1, info.state.last_seq + 1)]

        async def start_with(change):
            await jetstream.delete_stream(name)
            await jetstream.add_stream(info.config)
            for it in messages:
                await jetstream.publish(it.subject, change(it.data) if b"100 dollars" in it.data else it.data)
            await faults.flush_redis(own_fleet)
            return await own_fleet.start(ready=False)

        def cut_short(stored):
            return with_checksum(repacked(verified(stored), lambda pieces: [it[:-1] for it in pieces]))

        for change, words in (
            (lambda it: it.replace(b"100 dollars", b"900 dollars"), "checksum"),
            (lambda it: with_checksum(b"junk"), "no sidecar wrote"),
            (cut_short, "a record cannot be replayed"),
        ):
            sidecar = await start_with(change)
            assert words in await sidecar.until_closed("The journal cannot be used")
            (await sidecar.get(path("owed"))).problem(503)
            await sidecar.stop()

        sidecar = await start_with(bytes)
        await sidecar.until_ready()
        assert await value(sidecar, "owed") == "100 dollars"
