"""This sidecar's connections to the other regions' NATS.

It publishes there only under `from.<its region>` and listens only under `to.<its region>`, so that the subject, which
NATS enforces, says who a peer is.
"""

from functools import partial

from sidecar.core.credentials import Rotation, nats_login
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import NatsLink
from sidecar.core.settings import Settings
from sidecar.core.settings.loading import secret_files, with_current_secrets
from sidecar.messaging.regions.settings import about_peer, peers_in


class Connections:
    def __init__(self, kernel: Kernel, settings: Settings, rotation: Rotation) -> None:
        self.region = settings.region
        self.settings = peers_in(settings)
        self.links: dict[str, NatsLink] = {}
        self._namespace = kernel.namespace
        for name, peer in self.settings.items():
            with about_peer(name):
                nats = peer.nats_settings()
                client = f"sidecar {kernel.instance} of {self.region}"
                self.links[name] = NatsLink(nats_login(nats), client, self.inbox(str(self.region)))
            rotation.add(partial(self._renew, name, nats), secret_files(nats))

    def _renew(self, name: str, nats: Settings, _: Settings) -> None:
        with about_peer(name):
            self.links[name].renew_login(nats_login(with_current_secrets(nats)))

    def subject(self, suffix: str) -> str:
        return self._namespace.subject(f"from.{self.region}.{suffix}")

    def inbox(self, region: str) -> str:
        return self._namespace.subject(f"to.{region}")

    def may_answer(self, region: str, reply: str) -> bool:
        """A peer chooses the reply's subject, and could otherwise have this sidecar publish anywhere."""
        return reply.startswith(self.inbox(region) + ".")
