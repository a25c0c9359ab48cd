"""Does each peer answer this sidecar's login, and do the regions' clocks and spaces agree?"""

import asyncio
import time
from urllib.parse import urlsplit

from sidecar.cli.doctor.findings import Findings
from sidecar.core.credentials import nats_login
from sidecar.core.errors import SidecarError
from sidecar.core.formats.hosts import is_loopback
from sidecar.core.kernel import Kernel
from sidecar.core.logins import Login
from sidecar.core.nats.link import NatsLink
from sidecar.core.tasks.background import happens_within
from sidecar.messaging.regions.calls.service import Calls
from sidecar.messaging.regions.carrying import ask_carrier
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.store import WARNINGS

_CONNECT_SECONDS = 5
_MOST_SKEW_SECONDS = 1  # as in the alert rules


async def check_regions(found: Findings, kernel: Kernel, connections: Connections, calls: Calls) -> None:
    await asyncio.gather(*(_connect(kernel, link) for link in connections.links.values()))
    for name, link in connections.links.items():
        if link.fault:
            mend = f"Check nats_url, the login and the certificates under [regions.{name}], and the network."
            found.error(f"The region {name} is out of reach. {link.fault}", mend)
            continue
        if _is_in_the_clear(nats_login(connections.settings[name].nats_settings())):
            found.warning(f"The nats_url of {name} does not insist on TLS.", "Use tls://, unless a mesh encrypts it.")
        began = time.monotonic()
        try:
            there = await calls.read_clock(name)
        except SidecarError as error:
            publish, subscribe = connections.subject(">"), connections.inbox(str(connections.region))
            rights = f"publish to {publish} and subscribe to {subscribe}.>"
            found.error(error.detail, f"Check the settings on both sides, and that the NATS user there may {rights}")
            continue
        round_trip = time.monotonic() - began
        found.ok(f"The region {name} answers in {round_trip * 1000:.0f} ms.")
        _judge_clock(found, name, there - (kernel.now() - round_trip / 2), round_trip)
        if (report := await ask_carrier(kernel, name)) and report.problem:
            found.warning(f"The link to {name} is down. {report.problem}", "`sidecar status` shows what is held.")


async def check_spaces(found: Findings, kernel: Kernel) -> None:
    for warning in await kernel.scripts.call(WARNINGS, {}):
        found.warning(warning, 'Give it "scope": "global" in both regions, unless one is meant to do without it.')


def _is_in_the_clear(login: Login) -> bool:
    servers = map(urlsplit, login.url.split(","))
    return any(it.scheme not in ("tls", "wss") and not is_loopback(it.hostname or "") for it in servers)


async def _connect(kernel: Kernel, link: NatsLink) -> None:
    has_tried = asyncio.Event()
    link.on_change.append(has_tried.set)
    kernel.background.loop(link.run())
    await happens_within(has_tried, _CONNECT_SECONDS)


def _judge_clock(found: Findings, name: str, offset: float, round_trip: float) -> None:
    if abs(offset) <= _MOST_SKEW_SECONDS + round_trip / 2:
        found.ok(f"The clock of its Redis is within {abs(offset) + round_trip / 2:.2f} s of this region's.")
        return
    says = f"The clock of Redis in {name} is {abs(offset):.1f} s {'ahead' if offset > 0 else 'behind'}."
    found.warning(says, "Run NTP on every Redis host: of two concurrent writes to a global key, the later clock wins.")
