from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.work.archive.copies import RunCopies
from sidecar.work.archive.moving import FORMAT, NAME, Mover
from sidecar.work.archive.service import Archive


def build(kernel: Kernel) -> Parts:
    copies = RunCopies(kernel)
    mover, archive = Mover(kernel, copies), Archive(kernel, copies)
    kernel.streams.of_features[NAME] = kernel.streams.archive
    kernel.scripts.remedies["run_archived"] = archive.on_refusal
    handlers = {"ended": mover.move, "expired": archive.expire, "dropped": archive.delete_dropped}
    return Parts([archive], timers={NAME: lambda name: handlers[name]()})


ARCHIVE = Feature(NAME, build, format=FORMAT)
