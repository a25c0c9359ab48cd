"""The rows of a run's drawing: one for each task or fold, beside the edges that lead to it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sidecar.cli.cost import dollars
from sidecar.cli.output import shortened
from sidecar.cli.runs.edges import Edges, draw_edges
from sidecar.cli.runs.layers import Node, arrange
from sidecar.cli.runs.models import Run, Task
from sidecar.cli.runs.wording import elapsed, tally, task_remarks, task_time

_MOST_NODES = 60
# Of a graph with more nodes than that: how many are kept at each end, and at most how many for their trouble.
_KEPT_AT_AN_END = 8
_KEPT_FOR_TROUBLE = 20
_SHOWN_OF_A_FOLD = 5
_SHOWN_NEEDS = 4
_URGENCY = ("failed", "running", "ready", "waiting", "cancelled", "skipped", "done")


class Row(NamedTuple):
    edges: str
    task: str = ""
    state: str = ""
    to: str = ""
    agent: str = ""
    attempt: str = ""
    time: str = ""
    cost: str = ""
    remarks: str = ""


def rows_of(run: Run, fold: bool) -> Iterator[Row]:
    nodes = arrange(run.tasks, fold)
    drawn = draw_edges(nodes)
    edges = drawn or [Edges("●", "")] * len(nodes)
    shown = _worth_showing(run, nodes) if fold else set(range(len(nodes)))
    for is_shown, stretch in groupby(range(len(nodes)), shown.__contains__):
        positions = list(stretch)
        if not is_shown:
            states = Counter(run.tasks[name].state for position in positions for name in nodes[position].names)
            yield Row(":", f"{states.total():,} more", remarks=tally(states))
            continue
        for position in positions:
            node = nodes[position]
            if position != positions[0] and node.layer != nodes[position - 1].layer:
                yield Row(edges[position - 1].below)
            first, *members = _node_rows(run, node, edges[position])
            if node.needs and not drawn:
                first = first._replace(remarks="; ".join(filter(None, [_after(node, nodes), first.remarks])))
            yield from (first, *members)


def _worth_showing(run: Run, nodes: Sequence[Node]) -> set[int]:
    positions = range(len(nodes))
    if len(nodes) <= _MOST_NODES:
        return set(positions)
    ranks = {position: min(_rank(run, name) for name in node.names) for position, node in enumerate(nodes)}
    live = sorted((it for it in positions if ranks[it] <= _URGENCY.index("ready")), key=ranks.__getitem__)
    return {*positions[:_KEPT_AT_AN_END], *live[:_KEPT_FOR_TROUBLE], *positions[-_KEPT_AT_AN_END:]}


def _rank(run: Run, name: str) -> int:
    """The lower, the more it matters to whoever asks what the run is doing."""
    return -1 if run.stalled and run.stalled.task == name else _URGENCY.index(run.tasks[name].state)


def _node_rows(run: Run, node: Node, edges: Edges) -> Iterator[Row]:
    if len(node.names) == 1:
        yield _task_row(edges.beside, _label(node), run.tasks[node.names[0]])
        return
    yield _fold_row(edges.beside, _label(node), [run.tasks[name] for name in node.names])
    notable = [name for name in node.names if _rank(run, name) <= _URGENCY.index("running")]
    for name in sorted(notable, key=lambda name: _rank(run, name))[:_SHOWN_OF_A_FOLD]:
        yield _task_row(edges.below, f"  {name}", run.tasks[name])


def _task_row(edges: str, label: str, task: Task) -> Row:
    attempt, time, cost = str(task.attempt or ""), task_time(task), _cost([task])
    return Row(edges, label, task.state, _to(task), task.agent or "", attempt, time, cost, task_remarks(task))


def _fold_row(edges: str, label: str, tasks: Sequence[Task]) -> Row:
    states = Counter(task.state for task in tasks)
    remarks = f"{len(tasks):,} tasks: {tally(states)}"
    if unheard := sum(task.no_subscriber for task in tasks):
        remarks += f"; {unheard:,} with no_subscriber"
    starts, ends = [it.ready_at for it in tasks if it.ready_at], [it.ended_at for it in tasks if it.ended_at]
    time = elapsed(min(starts), max(ends) if len(ends) == len(tasks) else None) if starts else ""
    to, agent = _one_or_count({_to(it) for it in tasks}), _one_or_count({it.agent for it in tasks if it.agent})
    return Row(edges, label, min(states, key=_URGENCY.index), to, agent, "", time, _cost(tasks), remarks)


def _cost(tasks: Sequence[Task]) -> str:
    total = sum(task.usage.usd for task in tasks)
    return dollars(total) if total else ""


def _one_or_count(names: set[str]) -> str:
    return f"({len(names):,})" if len(names) > 1 else "".join(names)


def _to(task: Task) -> str:
    return f"{task.to}@{task.region}" if task.region else task.to or "(manual)"


def _label(node: Node) -> str:
    first, last = node.names[0], node.names[-1]
    return first if first == last else f"{shortened(first, 24)} .. {shortened(last, 24)}"


def _after(node: Node, nodes: Sequence[Node]) -> str:
    named = ", ".join(_label(nodes[need]) for need in sorted(node.needs)[:_SHOWN_NEEDS])
    more = len(node.needs) - _SHOWN_NEEDS
    return f"after {named} and {more:,} more" if more > 0 else f"after {named}"
