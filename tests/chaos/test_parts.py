"""The history's file, the seeded faults, the mutations, and the faults of relays."""

import asyncio
import re
from contextlib import AsyncExitStack, closing
from types import SimpleNamespace

import pytest

from chaos.checks import CHECKS
from chaos.history import History, Recorder
from chaos.kinds import KINDS, OUTAGES, WAYS, deal, kinds_for, spread
from chaos.mutants import MUTATIONS
from chaos.network import Network
from chaos.report import catalogue
from chaos.workload import HOME, REGIONS
from sidecar.cli.local.ports import HOST
from tests.harness.relay import Relay


def test_each_check_has_a_mutation():
    assert set(CHECKS) <= set(MUTATIONS)


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_mutation_still_applies(name):
    assert MUTATIONS[name].sources()


def test_only_the_journal_is_dealt_faults_that_lose_writes():
    assert kinds_for("redis", False) == kinds_for("redis", True) == KINDS
    assert {("flush", "redis"), ("rollback", "redis")} < set(kinds_for("journal", False))
    assert {("flush", "redis"), ("split", "redis"), ("partition", "nats")} < set(kinds_for("journal", True))


def test_a_seed_decides_the_faults_and_deals_every_kind():
    assert deal(1, 40) == deal(1, 40) != deal(2, 40)
    assert sorted(fault[:2] for fault in deal(1, len(KINDS))) == sorted(KINDS)


def test_on_clusters_most_outages_last_long_enough_for_a_failover():
    outages = [fault for fault in deal(1, 200, for_failovers=True) if fault[:2] in OUTAGES]
    assert sum(fault.seconds >= 3 for fault in outages) > len(outages) / 2


def test_every_region_is_dealt_faults_but_only_home_those_of_its_clusters():
    faults = spread(1, deal(1, 400, kinds_for("journal", True, has_regions=True)))
    assert {fault.region for fault in faults if fault.action == "flush"} == set(REGIONS)
    assert {fault.region for fault in faults if fault.action == "split"} == {HOME}
    for way in WAYS:
        seconds = [fault.seconds for fault in faults if fault[:2] == ("partition", way)]
        assert min(seconds) < 1 < 10 < max(seconds)


def test_the_list_explains_every_fault_check_and_mutant():
    entries = dict(line.split(maxsplit=1) for line in catalogue().splitlines() if re.match(r"  \w", line))
    actions = {action for is_clustered in (False, True) for action, _ in kinds_for("journal", is_clustered, True)}
    assert set(entries) == actions | set(MUTATIONS)
    assert [name for name, text in entries.items() if text.startswith("None")] == []


def test_the_history_separates_the_three_outcomes_and_survives_a_kill(tmp_path):
    with closing(Recorder(tmp_path, "agent")) as recorder:
        for statuses in ([None, 503, 200], [409], [503], []):
            number = recorder.begin("ack", {})
            for status in statuses:
                recorder.answer(number, status, None)
    with (tmp_path / "agent.jsonl").open("a") as file:
        file.write('{"at": 1, "call": 3, "outc')
    assert [call.outcome for call in History.read(tmp_path).calls] == ["acknowledged", "refused", "unknown", "unknown"]


async def test_a_half_open_connection_carries_requests_but_no_reply_or_hang_up():
    heard = asyncio.Queue()

    async def echo(reader, writer):
        while (line := await reader.readline()) and line != b"last\n":
            writer.write(line)
        writer.write(line)
        writer.close()
        heard.put_nowait(line)

    async with await asyncio.start_server(echo, HOST, 0) as server:
        target = SimpleNamespace(scheme="tcp", port=server.sockets[0].getsockname()[1])
        async with Relay(target) as relay:
            reader, writer = await asyncio.open_connection(HOST, relay.port)
            writer.write(b"first\n")
            assert await reader.readline() == b"first\n"
            relay.half_open()
            writer.write(b"last\n")
            assert await heard.get() == b"last\n"

            new_reader, new_writer = await asyncio.open_connection(HOST, relay.port)
            new_writer.write(b"last\n")
            assert await new_reader.read() == b"last\n"
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(reader.read(1), 0.1)
            writer.close()
            new_writer.close()


async def test_an_isolated_server_neither_calls_nor_is_called_while_the_others_go_on():
    async def greet(reader, writer):
        with closing(writer):
            writer.write(b"hello\n")
            await reader.read()

    async with await asyncio.start_server(greet, HOST, 0) as server, AsyncExitStack() as stack:
        network = Network(stack)
        ports = {name: await network.relay(name, server.sockets[0].getsockname()[1]) for name in "abc"}

        async def call(caller, callee):
            reader, writer = await asyncio.open_connection(
                HOST, ports[callee], local_addr=(network.address_for(caller), 0)
            )
            stack.callback(writer.close)
            return reader if await reader.readline() else None

        earlier = await call("a", "b")
        with network.isolated("a"):
            assert await earlier.read() == b""
            assert not await call("a", "b")
            assert not await call("b", "a")
            assert await call("c", "b")
        with network.parted("a", "b", ports["b"]):
            assert not await call("a", "b")
            assert await call("b", "a")
        assert await call("a", "b")
