"""Checks a set of tasks, and lays it out so that a script can store it in a few large writes."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.documents import NULL, check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.names import check_name, digest, nearest, shown
from sidecar.core.formats.patterns import SYSTEM_PREFIX
from sidecar.work.runs.clocks import MOST_ENTRIES, clock_entry
from sidecar.work.runs.models import TaskRequest, TaskSpec, When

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
    has_when: bool
    regions: list[str] | None = None  # of its remote tasks


class Linked(NamedTuple):
    spec: TaskSpec
    needs: list[str]


def undo_field(task: str) -> str:
    """Where the data of a task's undo is, beside its own. No name has a line break."""
    return f"{task}\n"


def lay_out(
    tasks: dict[str, TaskRequest], salt: str, largest_entry: int, is_whole: bool, own_region: str | None = None
) -> Graph:
    """`salt` makes the tasks' event ids. Unless this `is_whole` of the run, a need may be one of its earlier tasks."""
    if len(tasks) > MOST_TASKS:
        raise InvalidRequest(f"'tasks': there are {len(tasks)} tasks, and the limit is {MOST_TASKS}.")
    linked: dict[str, Linked] = {}
    data: list[str] = []
    longest_clock = sum(sorted(len(clock_entry(name).encode()) + 1 for name in tasks)[-MOST_ENTRIES:])
    for name, task in tasks.items():
        needs = list(dict.fromkeys(task.needs))
        _check_task(name, task, len(needs), largest_entry - longest_clock - _ATTRIBUTE_BYTES)
        linked[name] = Linked(_spec_of(name, task, len(needs), salt, own_region), needs)
        if task.data != NULL:
            data += (name, bytes(task.data).decode())
        if task.undo and task.undo.data != NULL:
            data += (undo_field(name), bytes(task.undo.data).decode())
    graph = link(linked, is_whole)
    _refuse_cycles(tasks)
    graph.data = data
    return graph


def _spec_of(name: str, task: TaskRequest, needs: int, salt: str, own_region: str | None) -> TaskSpec:
    return TaskSpec(
        id=digest(salt, name),
        type=str(task.type),
        entry=clock_entry(name),
        needs=needs,
        quorum=task.quorum or needs,
        to=task.to and str(task.to),
        subject=task.subject and str(task.subject),
        priority=None if task.priority is None else int(task.priority),
        delay_ms=milliseconds(task.delay) if task.delay else None,
        timeout_ms=milliseconds(task.timeout) if task.timeout else None,
        max_attempts=task.max_attempts,
        when=None if task.when is When.DONE else task.when.value,
        cancel_rest=task.cancel_rest,
        undo=str(task.undo.to) if task.undo else None,
        region=task.region and str(task.region),
        is_remote=task.region not in (None, own_region),
    )


def link(tasks: dict[str, Linked], is_whole: bool) -> Graph:
    """Their graph, but for its `data`."""
    graph = Graph(len(tasks), "", 0, [], [], [], [], [], any(task.spec.when for task in tasks.values()))
    graph.regions = sorted({spec.region for spec, _ in tasks.values() if spec.is_remote and spec.region}) or None
    dependents: dict[str, list[str]] = defaultdict(list)
    gated: dict[bool, list[str]] = {True: [], False: []}
    for name, (spec, needs) in tasks.items():
        for need in needs:
            dependents[need].append(name)
        spec.gated = not needs or any(need not in tasks for need in needs)
        gated[spec.gated].append(name)
        graph.specs += (name, _encode(spec).decode())
        if needs:
            graph.needs += (name, lines(needs))
    for need, names in dependents.items():
        if need in tasks:
            graph.dependents += (need, lines(names))
        elif is_whole or not _is_name(need):
            raise InvalidRequest(
                f"'tasks': {shown(names[0])} needs {shown(need)}, which is not a task of this run"
                + (f"; the nearest is {shown(near)}." if (near := nearest(need, list(tasks)[:1000])) else ".")
            )
        else:
            graph.links.append(_Link(need, lines(names)))
    graph.names, graph.gated_bytes = lines(gated[True] + gated[False]), len(lines(gated[True]).encode())
    return graph


def lines(names: list[str]) -> str:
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
    _check_data(task.data, f"task {shown(name)}", room)
    if task.undo:
        _check_data(task.undo.data, f"the 'undo' of task {shown(name)}", room)
    if problem := _contradiction(task):
        raise InvalidRequest(f"'tasks': {shown(name)} has {problem}.")


def _check_data(data: Raw, whose: str, room: int) -> None:
    if data != NULL:
        check_size(len(data), f"The data of {whose}")
    if len(data) > room:
        raise TooLarge(f"The event of {whose} could be larger than this NATS server's max_payload.")


def _contradiction(task: TaskRequest) -> str | None:
    if task.cancel_rest and not task.quorum:
        return "'cancel_rest', which goes with a 'quorum'"
    if task.when is not When.DONE and task.quorum:
        return f"a 'quorum', but with 'when': '{task.when}' it waits for all its needs"
    if task.when is not When.DONE and not task.needs:
        return f"'when': '{task.when}', but no 'needs' to wait for"
    if task.manual and task.max_attempts:
        return "'max_attempts', but a manual task has no attempts"
    if task.manual and task.region:
        return "a 'region', but a manual task is resolved where its run is"
    if task.undo and task.undo.to.startswith(SYSTEM_PREFIX):
        return "an 'undo' whose 'to' is a name that no subscription can have"
    return None


def _refuse_cycles(tasks: dict[str, TaskRequest]) -> None:
    try:
        TopologicalSorter({name: task.needs for name, task in tasks.items()}).prepare()
    except CycleError as error:
        cycle = [shown(name) for name in error.args[1][::-1]]
        path = " needs ".join(cycle if len(cycle) <= _SHOWN_OF_A_CYCLE else [*cycle[:_SHOWN_OF_A_CYCLE], "..."])
        raise InvalidRequest(f"'tasks': there is a cycle: {path}.") from None
