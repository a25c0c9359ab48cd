from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.work.output import api
from sidecar.work.output.models import NAME
from sidecar.work.output.service import OutputService
from sidecar.work.runs.service import RunService


def build(kernel: Kernel, runs: RunService) -> Parts:
    service = OutputService(kernel, runs.reader)
    kernel.streams.of_features[NAME] = kernel.streams.output
    return Parts([service], timers={NAME: service.relay.flush}, ticks=[service.on_tick], finish=service.speakers.flush)


OUTPUT = Feature(NAME, build, [api.operations], format=2)
