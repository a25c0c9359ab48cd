"""The files through which the users of a data folder and their keeper coordinate."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ServerUrls:
    nats_url: str
    redis_url: str


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.nats = self.root / "nats"
        self.redis = self.root / "redis"
        self.gate_lock = self.root / "gate.lock"  # users arrive and leave one at a time
        self.users_lock = self.root / "users.lock"  # shared among users; the keeper's alone while it shuts down
        self.keeper_lock = self.root / "keeper.lock"  # held for as long as there is a keeper; holds its pid
        self.keeper_log = self.root / "keeper.log"
        self.ready = self.root / "ready"  # the present keeper has started both servers
        self._urls = self.root / "urls.json"

    def read_urls(self) -> ServerUrls | None:
        """Where the servers listen, or last did."""
        try:
            return ServerUrls(**json.loads(self._urls.read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write_urls(self, urls: ServerUrls) -> None:
        self._urls.write_text(json.dumps(vars(urls)))
