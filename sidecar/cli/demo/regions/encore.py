"""With `--ui`, the regions go on: the runs are spread over them, and one is cut off every so often."""

from collections.abc import Iterable

from sidecar.cli.demo.encore import Encore
from sidecar.cli.demo.regions.clerk import Clerk
from sidecar.cli.demo.regions.world import PLACES, World


class WorldEncore(Encore):
    def __init__(self, world: World, clerks: Iterable[Clerk]) -> None:
        super().__init__(world, regions=PLACES)
        self._world = world
        self._clerks = clerks

    def set_stage(self) -> None:
        super().set_stage()
        for clerk in self._clerks:
            clerk.start()

    def _round(self, number: int) -> None:
        if number % 5 in (2, 3):
            self._world.cut()
        else:
            self._world.heal()
        super()._round(number)
