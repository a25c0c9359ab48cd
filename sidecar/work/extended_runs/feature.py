"""Names what `work/runs` requires before it stores labels, a child, a fork or a task with a field of format 2.

A sidecar that reads only format 1 would start a delayed task at once, skip an undo, and not index a label.
"""

from sidecar.api.feature import Feature, Parts
from sidecar.work.runs.models import EXTENDED


def build() -> Parts:
    return Parts()


EXTENDED_RUNS = Feature(EXTENDED, build, format=2)
