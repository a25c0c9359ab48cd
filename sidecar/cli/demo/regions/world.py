"""Three regions, each with its own servers, and a relay for each direction between them."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

from sidecar.cli.demo.cast import Cast, Member, backend_settings, start_servers
from sidecar.cli.demo.roles import PLANNER, RESEARCHER, WRITER
from sidecar.cli.demo.script import SUBJECTS
from sidecar.cli.local.binaries import Binaries
from sidecar.cli.local.distance import DistantServer
from sidecar.cli.stand_in import StandIn

REGIONS = HOME, NEAR, CUT_OFF = "fra", "sin", "sao"
PLACES = dict(zip(SUBJECTS, REGIONS, strict=True))  # where each is researched
SENT = "note.written"


@dataclass
class World(Cast):
    """Its `nats` and `redis` are those of the run's home."""

    carriers: dict[str, Member] = field(default_factory=dict)  # by region: the member whose sidecar has `regions`
    links: dict[tuple[str, str], DistantServer] = field(default_factory=dict)  # by (from, to)

    def region_of(self, member: Member) -> str:
        return next((region for region, carrier in self.carriers.items() if carrier is member), HOME)

    def cut(self) -> None:
        for pair, link in self.links.items():
            if CUT_OFF in pair:
                link.block()

    def heal(self) -> None:
        for link in self.links.values():
            link.unblock()


def start_world(binaries: Binaries, folder: Path, stack: ExitStack, model: StandIn, settings: dict[str, str]) -> World:
    """A researcher in each region, and the planner and the writer at home."""
    servers = {region: start_servers(binaries, folder / region, stack) for region in REGIONS}
    links = {pair: stack.enter_context(DistantServer(servers[pair[1]][0])) for pair in permutations(REGIONS, 2)}
    plain = {region: backend_settings(*servers[region], model) | settings for region in REGIONS}
    linked = {region: plain[region] | {"SIDECAR_REGION": region} for region in REGIONS}
    for (region, peer), link in links.items():
        linked[region][f"SIDECAR_REGIONS__{peer.upper()}__NATS_URL"] = link.url
        linked[region][f"SIDECAR_REGIONS__{peer.upper()}__SEND"] = SENT
    carriers = {it: Member(RESEARCHER.name, RESEARCHER, linked[it], folder / it, stack) for it in REGIONS}
    members = [Member(role.name, role, plain[HOME], folder / HOME, stack) for role in (PLANNER, WRITER)]
    members += carriers.values()
    for member in members:
        member.start_sidecar()
    return World(*servers[HOME], model, members, carriers=carriers, links=links)
