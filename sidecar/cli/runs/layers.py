"""Sorts a run's tasks into layers, and folds those that are too many to read."""

from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import NamedTuple

from sidecar.cli.runs.models import Task

_MOST_ALIKE = 8
_MOST_IN_A_LAYER = 12


class Node(NamedTuple):
    """One task, or a fold of several in one layer."""

    names: list[str]
    layer: int
    needs: set[int]  # positions of earlier nodes


def arrange(tasks: Mapping[str, Task], fold: bool) -> list[Node]:
    """Each node comes after all that it needs."""
    nodes: list[Node] = []
    position: dict[str, int] = {}
    for depth, layer in enumerate(_layers(tasks)):
        for names in _folds(layer, tasks) if fold else [[name] for name in layer]:
            needs = {position[need] for name in names for need in tasks[name].needs if need in position}
            position.update(dict.fromkeys(names, len(nodes)))
            nodes.append(Node(names, depth, needs))
    return nodes


def _layers(tasks: Mapping[str, Task]) -> list[list[str]]:
    """A task is one layer below the deepest of its needs."""
    depth: dict[str, int] = {}
    for name in TopologicalSorter({name: task.needs for name, task in tasks.items()}).static_order():
        if name in tasks:
            depth[name] = 1 + max((depth.get(need, -1) for need in tasks[name].needs), default=-1)
    layers: list[list[str]] = [[] for _ in set(depth.values())]
    for name in tasks:
        layers[depth[name]].append(name)
    return layers


def _folds(layer: list[str], tasks: Mapping[str, Task]) -> list[list[str]]:
    alike: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for name in layer:
        alike[tasks[name].to, tasks[name].region].append(name)
    folds: list[list[str]] = []
    for name in layer:
        peers = alike[tasks[name].to, tasks[name].region]
        if len(peers) <= _MOST_ALIKE:
            folds.append([name])
        elif name == peers[0]:
            folds.append(peers)
    return folds if len(folds) <= _MOST_IN_A_LAYER else [layer]
