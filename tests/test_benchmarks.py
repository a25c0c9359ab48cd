"""The benchmarks' pure helpers, on which their figures and verdicts rest."""

import asyncio
import io
import random
from itertools import pairwise
from pathlib import Path

import orjson
import pytest

from benchmarks import contention
from benchmarks.errors import BenchmarkError
from benchmarks.ledger import Arrival, check_exactly_once
from benchmarks.monitor import request_times
from benchmarks.page import with_figures
from benchmarks.pipeline import poll_phases
from benchmarks.record import Record, read_record
from benchmarks.results import Figure, Result, Target
from benchmarks.scenarios.handoffs import better_peer
from benchmarks.stats import growth, paired_ratio, percentile
from benchmarks.tables import write_tables
from benchmarks.wire import read_nats_operation, read_redis_command
from benchmarks.workload import FIRST_NUMBER, payload


def test_an_event_is_one_kibibyte():
    assert len(orjson.dumps(payload(FIRST_NUMBER))) == 1024


def test_percentiles_are_measured_values():
    assert [percentile(range(200, 0, -1), rank) for rank in (50, 99)] == [100, 198]
    assert percentile([7], 99) == 7


def test_a_ratio_pairs_the_rounds():
    assert paired_ratio([2, 20, 9], [1, 10, 1]) == 2


def test_a_target_includes_its_limit():
    assert [Target("", value, "at least", 2).met for value in (1, 2, 3)] == [False, True, True]
    assert [Target("", value, "at most", 2).met for value in (1, 2, 3)] == [True, True, False]


def test_events_may_arrive_in_any_order():
    check_exactly_once(range(3), [Arrival(number, 0) for number in (2, 0, 1)])


@pytest.mark.parametrize(
    ("numbers", "fault"), [([0, 2], "never arrived"), ([0, 1, 1, 2], "more than once"), ([0, 1, 2, 3], "not sent")]
)
def test_anything_but_exactly_once_fails(numbers, fault):
    with pytest.raises(BenchmarkError, match=fault):
        check_exactly_once(range(3), [Arrival(number, 0) for number in numbers])


def test_overtaking_counts_earlier_arrivals_that_still_wait():
    assert contention.overtaken([0, 1, 2]) == [0, 0, 0]
    assert contention.overtaken([0, 4, 1, 3]) == [0, 3, 0, 1]


def test_a_hand_over_runs_from_the_release_call_to_the_next_grant():
    turns = [contention.Turn(0, 0, 10**7), contention.Turn(1, 12 * 10**6, 10**8)]
    assert contention.Contest(turns, 0, 1).values() == {"p50": 2, "p95": 2, "mean": 0, "most": 0}


class LocalLock:
    def __init__(self, permits):
        self._semaphore = asyncio.Semaphore(permits)
        self.callers = 0

    async def acquire(self, caller):
        self.callers += 1
        await self._semaphore.acquire()
        return self._release

    async def _release(self):
        self._semaphore.release()


@pytest.mark.parametrize(("refill", "callers"), [(False, 6), (True, 11)])
async def test_a_fair_lock_is_measured_as_fair(monkeypatch, refill, callers):
    monkeypatch.setattr(contention, "WAITERS", 5)
    lock = LocalLock(permits=1)
    contest = await contention.contend(lock, refill, random.Random(0))
    assert ([turn.caller for turn in contest.turns], lock.callers) == (list(range(6)), callers)


async def test_a_lock_with_two_holders_fails():
    with pytest.raises(BenchmarkError, match="at once"):
        await contention.contend(LocalLock(permits=2), False, random.Random(0))


def test_calls_inside_scripts_are_not_counted_as_requests():
    lines = [b'+1.5 [0 127.0.0.1:9] "EVALSHA" "[0 lua]"\r\n', b'+1.6 [0 lua] "GET" "k"\r\n', b"+OK\r\n"]
    assert request_times(lines) == [1.5]


def test_redis_arguments_are_not_counted_as_commands():
    stream = io.BytesIO(b"*2\r\n$4\r\necho\r\n$6\r\nPING\r\n\r\n*1\r\n$4\r\nINFO\r\n")
    assert list(iter(lambda: read_redis_command(stream), None)) == ["ECHO", "INFO"]


def test_nats_payloads_are_not_counted_as_operations():
    stream = io.BytesIO(b"PUB a b 6\r\nPING\r\n\r\nHPUB a 12 13\r\nNATS/1.0\r\n\r\nx\r\nPUB a 0\r\n\r\nPONG\r\n")
    assert list(iter(lambda: read_nats_operation(stream), None)) == ["PUB", "HPUB", "PUB", "PONG"]


def test_growth_leaves_out_the_warm_up_and_sees_a_leak():
    assert growth([1, 5, *[9] * 8]) == 0
    assert growth(list(range(10))) == 6


def test_pollers_are_half_a_period_behind_each_other_on_average():
    gaps = [(later - earlier) % 1 for earlier, later in pairwise(poll_phases(10))]
    assert sum(gaps) / len(gaps) == pytest.approx(0.5)


def test_the_better_peer_is_named_only_when_celery_and_restate_both_ran():
    rates = {"sidecar": 9, "jetstream": 8, "celery-solo (1 sending)": 3, "celery-prefork (1 sending)": 1}
    assert better_peer(rates | {"restate": 2}) == "celery-solo (1 sending)"
    assert better_peer(rates | {"restate": 4}) == "restate"
    assert better_peer(rates) is better_peer({"sidecar": 9, "restate": 4}) is None


def run_of(commit, hardware="2 cores", **values):
    results = {
        name: Result(name, [Figure("idle, MiB", "sidecar", [value])], [Target("RSS", value, "at most", 72)])
        for name, value in values.items()
    }
    return Record('make bench ARGS="-s memory --rounds 9"', {"commit": commit, "hardware": hardware}, {}, results)


def test_a_later_run_replaces_its_own_figures_and_keeps_the_prose_and_the_reasons(tmp_path):
    run_of("aaa", memory=80.5).write(tmp_path / "run.json")
    page = with_figures("# Title\n\n## Figures\n\nold\n\n## Method\n\nkept\n", [read_record(tmp_path / "run.json")], {})
    assert page.startswith("# Title\n\n## Figures\n") and "old" not in page
    assert page.endswith("RSS **80.5** (at most 72). Why: Not known.\n\n## Method\n\nkept\n")

    page = with_figures(page.replace("Not known.", "It loads all."), [run_of("bbb", memory=75.5)], {})
    assert "- `memory` [bbb --rounds 9]: **idle, MiB**: sidecar 75.5.\n" in page
    assert "- `memory` [bbb --rounds 9]: RSS **75.5** (at most 72). Why: It loads all.\n" in page
    assert "80.5" not in page

    assert "### Missed targets\n\nNone.\n" in with_figures(page, [run_of("ccc", memory=61.5)], {})


def test_a_run_of_one_scenario_leaves_the_others_their_figures_commit_plots_and_hardware():
    first, second = run_of("aaa", memory=61.5, million=80.5), run_of("bbb", "8 cores", million=90.5)
    plots = {"Peers": "plots/peers.svg"}
    page = with_figures(with_figures("", [first], plots), [second], {})

    assert page == with_figures("", [first, second], plots)
    assert "Measured on 8 cores." in page and "![Peers](plots/peers.svg)" in page
    assert "- `memory` [aaa --rounds 9 on 2 cores]: **idle, MiB**: sidecar 61.5.\n" in page
    assert "- `million` [bbb --rounds 9]: RSS **90.5**" in page


def test_a_scenarios_tables_are_written_with_its_method(tmp_path):
    write_tables(run_of("aaa", memory=80.5), "memory", tmp_path)
    tables, method = (tmp_path / "memory.md").read_text(encoding="utf-8").split("## Method")
    assert "- commit: aaa" in tables and "80.5" in tables and "MISSED" in tables
    assert "32 waiting calls" in method and "the order reverses" in method


def test_the_published_figures_come_through_a_rewrite_unchanged():
    page = (Path(__file__).parents[1] / "docs/internals/benchmarks.md").read_text(encoding="utf-8")
    assert with_figures(page, [], {}) == page
