"""Draws a graph's edges beside its rows. Each node has a lane, which runs down to the last node that needs it."""

from collections.abc import Sequence
from typing import NamedTuple

from sidecar.cli.runs.layers import Node

_MOST_LANES = 16
GLYPHS = "●│─├┤┼╰╯┴"
TO_ASCII = str.maketrans(GLYPHS, "*|-+++`'+")

# By whether the lane goes on below. Each is for the left end of a row's line, its middle and its right end.
_JUNCTIONS = {True: "├┼┤", False: "╰┴╯"}


class Edges(NamedTuple):
    beside: str  # the node's own row
    below: str  # any row between it and the next node


def draw_edges(nodes: Sequence[Node]) -> list[Edges] | None:
    """None if there would be too many lanes to follow."""
    last_use = {need: position for position, node in enumerate(nodes) for need in node.needs}
    lanes: dict[int, int] = {}  # for each node that is still needed, its column
    drawn = []
    for position, node in enumerate(nodes):
        joined = {lanes[need] for need in node.needs}
        ending = {lanes.pop(need) for need in node.needs if last_use[need] == position}
        passing = set(lanes.values())
        own = min(ending or set(range(len(passing) + 1)) - passing)
        if own >= _MOST_LANES:
            return None
        beside = _row(own, joined, passing)
        if position in last_use:
            lanes[position] = own
        below = " ".join("│" if column in lanes.values() else " " for column in range(_MOST_LANES))
        drawn.append(Edges(beside, below.rstrip()))
    return drawn


def _row(own: int, joined: set[int], passing: set[int]) -> str:
    left, right = min(joined | {own}), max(joined | {own})
    row = ""
    for column in range(max(passing | {right}) + 1):
        if column == own:
            row += "●"
        elif column in joined:
            row += _JUNCTIONS[column in passing][0 if column == left else 2 if column == right else 1]
        elif column in passing:
            row += "│"
        else:
            row += "─" if left < column < right else " "
        row += "─" if left <= column < right else " "
    return row.rstrip()
