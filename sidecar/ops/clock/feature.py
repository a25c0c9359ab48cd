from sidecar.api.feature import Feature, Parts
from sidecar.ops.clock import api


def build() -> Parts:
    return Parts()


CLOCK = Feature("clock", build, [api.operations], rights=[api.MOVING_THE_CLOCK])
