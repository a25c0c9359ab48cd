import random

import pytest

from sidecar.cli.runs.drawing import draw
from sidecar.cli.runs.edges import draw_edges
from sidecar.cli.runs.layers import arrange
from sidecar.cli.runs.models import Run, Task


def drawn(tasks, fold=True):
    moment = "2030-01-01T00:00:00Z"
    return draw(Run("r", "running", "me", {}, moment, moment, tasks=tasks), fold).plain.splitlines()[3:]


def waiting(*needs, to="work"):
    return Task("waiting", list(needs), to)


def test_a_diamond():
    tasks = {"d": waiting("b", "c"), "b": waiting("a"), "c": waiting("a"), "a": waiting()}
    lines = [line.removesuffix("  waiting  work").rstrip() for line in drawn(tasks)]
    assert lines == ["●    a", "│", "├─●  b", "● │  c", "│ │", "●─╯  d"]


@pytest.mark.parametrize("seed", range(20))
def test_the_lines_can_be_read_back_as_the_graph(seed):
    chance, tasks = random.Random(seed), {}
    for number in range(14):
        tasks[f"t{number}"] = waiting(*chance.sample(list(tasks), min(number, chance.randrange(4))))
    nodes, lanes = arrange(tasks, fold=False), {}
    for node, edges in zip(nodes, draw_edges(nodes), strict=True):
        (name,) = node.names
        touched = {lanes[column] for column in lanes if edges.beside[column] != "│"}
        assert touched == set(tasks[name].needs)
        lanes[edges.beside.index("●")] = name
        lanes = {column: lanes[column] for column, glyph in enumerate(edges.below) if glyph == "│"}


@pytest.mark.parametrize("subscriptions", [1, 1000])
def test_a_large_fan_out_folds_and_keeps_its_failure_in_sight(subscriptions):
    tasks = {f"p{number}": Task("done", to=f"s{number % subscriptions}") for number in range(9999)}
    tasks["p5000"].state, tasks["p5000"].error = "failed", "out of paper"
    fold, failure, _, join = drawn(tasks | {"join": waiting(*tasks)})
    assert "9,999 tasks: 9,998 done, 1 failed" in fold
    assert all(part in failure for part in ("p5000", "out of paper"))
    assert "join" in join


def test_a_long_chain_keeps_its_ends_and_its_running_task():
    tasks = {"t0": waiting()} | {f"t{number}": waiting(f"t{number - 1}") for number in range(1, 10_000)}
    tasks["t5000"].state = "running"
    lines = drawn(tasks)
    assert len(lines) < 40
    assert {"t0", "t5000", "t9999"} <= set(" ".join(lines).split())


def test_too_many_lines_give_way_to_names():
    tasks = {f"p{number}": waiting() for number in range(20)}
    lines = drawn(tasks | {"join": waiting(*tasks)}, fold=False)
    assert len(lines) == 22
    assert "after p0, p1, p2, p3 and 16 more" in lines[-1]
