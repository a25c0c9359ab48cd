"""Checks a set of tasks, and lays it out so that a script can store it in a few large writes."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Struct

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.documents import NULL, check_size
from sidecar.core.formats.names import check_name, digest, nearest, shown
from sidecar.core.formats.patterns import SYSTEM_PREFIX
from sidecar.work.runs.clocks import MOST_ENTRIES, clock_entry
from sidecar.work.runs.models import TaskRequest, TaskSpec

MOST_TASKS = 10_000

_ATTRIBUTE_BYTES = 4096
_SHOWN_OF_A_CYCLE = 10

_encode = msgspec.json.Encoder().encode


class _Link(Struct):
    """New tasks that need one which the run already has."""

    need: str
    dependents: str


class Graph(Struct):
    """Lists of names have a line break after each. The four lists alternate between a task's name and its value."""

    count: int
    names: str  # the gated ones first
    gated_bytes: int
    specs: list[str]
    needs: list[str]
    dependents: list[str]
    data: list[str]
    links: list[_Link]


def lay_out(tasks: dict[str, TaskRequest], salt: str, largest_entry: int, is_whole: bool) -> Graph:
    """`salt` makes the tasks' event ids. Unless this `is_whole` of the run, a need may be one of its earlier tasks."""
    if len(tasks) > MOST_TASKS:
        raise InvalidRequest(f"'tasks': there are {len(tasks)} tasks, and the limit is {MOST_TASKS}.")
    graph = Graph(len(tasks), "", 0, [], [], [], [], [])
    dependents: dict[str, list[str]] = defaultdict(list)
    gated: dict[bool, list[str]] = {True: [], False: []}
    longest_clock = sum(sorted(len(clock_entry(name).encode()) + 1 for name in tasks)[-MOST_ENTRIES:])
    for name, task in tasks.items():
        needs = list(dict.fromkeys(task.needs))
        _check_task(name, task, len(needs), largest_entry - longest_clock - _ATTRIBUTE_BYTES)
        for need in needs:
            dependents[need].append(name)
        is_gated = not needs or any(need not in tasks for need in needs)
        gated[is_gated].append(name)
        spec = TaskSpec(digest(salt, name), str(task.type), clock_entry(name), len(needs), task.quorum or len(needs))
        spec.to, spec.subject, spec.gated = task.to and str(task.to), task.subject and str(task.subject), is_gated
        spec.priority = None if task.priority is None else int(task.priority)
        graph.specs += (name, _encode(spec).decode())
        if needs:
            graph.needs += (name, _lines(needs))
        if task.data != NULL:
            graph.data += (name, bytes(task.data).decode())
    for need, names in dependents.items():
        if need in tasks:
            graph.dependents += (need, _lines(names))
        elif is_whole or not _is_name(need):
            raise InvalidRequest(
                f"'tasks': {shown(names[0])} needs {shown(need)}, which is not a task of this run"
                + (f"; the nearest is {shown(near)}." if (near := nearest(need, list(tasks)[:1000])) else ".")
            )
        else:
            graph.links.append(_Link(need, _lines(names)))
    _refuse_cycles(tasks)
    graph.names, graph.gated_bytes = _lines(gated[True] + gated[False]), len(_lines(gated[True]).encode())
    return graph


def _lines(names: list[str]) -> str:
    return "".join(f"{name}\n" for name in names)


def _is_name(text: str) -> bool:
    try:
        return bool(check_name(text))
    except ValueError:
        return False


def _check_task(name: str, task: TaskRequest, needs: int, room: int) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise InvalidRequest(f"'tasks': the name {shown(name)} {error}.") from None
    if task.manual == (task.to is not None):
        raise InvalidRequest(f"'tasks': {shown(name)} needs either 'to', a subscription's name, or 'manual': true.")
    if task.to and task.to.startswith(SYSTEM_PREFIX):
        raise InvalidRequest(f"'tasks': the 'to' of {shown(name)} is a name that no subscription can have.")
    if task.quorum and task.quorum > needs:
        raise InvalidRequest(f"'tasks': the 'quorum' of {shown(name)} is {task.quorum}, but it has {needs} needs.")
    if task.data != NULL:
        check_size(len(task.data), f"The data of task {shown(name)}")
    if len(task.data) > room:
        raise TooLarge(f"The event of task {shown(name)} could be larger than this NATS server's max_payload.")


def _refuse_cycles(tasks: dict[str, TaskRequest]) -> None:
    try:
        TopologicalSorter({name: task.needs for name, task in tasks.items()}).prepare()
    except CycleError as error:
        cycle = [shown(name) for name in error.args[1][::-1]]
        path = " needs ".join(cycle if len(cycle) <= _SHOWN_OF_A_CYCLE else [*cycle[:_SHOWN_OF_A_CYCLE], "..."])
        raise InvalidRequest(f"'tasks': there is a cycle: {path}.") from None
