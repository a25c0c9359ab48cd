"""The history's file, the seeded faults, the mutations and the relay's faults."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from chaos.checks import CHECKS
from chaos.faults import KINDS, OUTAGES, deal
from chaos.history import History, Recorder
from chaos.mutants import MUTATIONS
from chaos.stage import ROOT
from tests.harness.relay import HOST, Relay


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_has_a_mutation_that_still_applies(check):
    mutation = MUTATIONS[check]
    source = (ROOT / "sidecar" / mutation.file).read_text()
    assert mutation.apply(source) != source


def test_a_seed_decides_the_faults_and_deals_every_kind():
    assert deal(1, 40) == deal(1, 40) != deal(2, 40)
    assert sorted(fault[:2] for fault in deal(1, len(KINDS))) == sorted(KINDS)


def test_on_clusters_most_outages_last_long_enough_for_a_failover():
    outages = [fault for fault in deal(1, 200, for_failovers=True) if fault[:2] in OUTAGES]
    assert sum(fault.seconds >= 3 for fault in outages) > len(outages) / 2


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
