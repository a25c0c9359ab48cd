"""A toy feature that runs any command, on a Redis whose journal is kept in a list, so that a test sets every step."""

from pathlib import Path

from sidecar.core.journal import JOURNAL
from sidecar.core.journal.messages import head_of
from tests.harness import oracle
from tests.harness.scripts import Scripts

_LUA = Path(__file__).parent / "lua"
_FIRST = 2  # the position after the marker's
_ALL = 2**30


class Toy(Scripts):
    def __init__(self, redis):
        super().__init__(redis, oracle.spare_prefix(), _LUA)
        self.messages = []

    async def start(self):
        meta = ["state", "open", "epoch", "toy", "format", JOURNAL.format, "features", JOURNAL.feature]
        await self.call("run_commands", [["HSET", f"{self.prefix}meta", *meta]])
        status = {"phase": "none"}
        for args in ({"above": 0}, {"marked_at": _FIRST - 1}):
            seen = {"phase": status["phase"], "term": status.get("term")}
            status = await self.call("start_journal", {"seen": seen, "limit": 2**40, **args}, unjournalled=True)
        assert status["phase"] == "open"

    async def append(self, most_bytes=_ALL):
        """Store the start of the tail as one message."""
        report = (await self.batch([], most_bytes=most_bytes, can_append=True, waits=True)).journal
        if report.message:
            self.messages.append(bytes(report.message))
            await self.batch([], stored_at=report.position + 1, stored=head_of(report.message))

    @property
    def base(self):
        return head_of(self.messages[-1]).base if self.messages else None

    async def copy(self):
        """This Redis as it is now, like a replica that hears no more."""
        copy = Toy(self.redis)
        async with self.redis.pipeline() as together:
            for key in await self.redis.keys(f"{self.prefix}*"):
                together.copy(key, copy.prefix + key.decode().removeprefix(self.prefix))
            await together.execute()
        return copy

    async def catch_up(self, copy):
        """Returns the copy's status."""
        await copy.call("close_journal", unjournalled=True)
        position = (await copy.call("read_journal", {}, unjournalled=True))["position"]
        return await oracle.replay(copy, position + 1, self.messages[position + 1 - _FIRST :])

    async def assert_rebuilds(self):
        await self.append()
        await oracle.assert_rebuilds(self, head_of(self.messages[-1]), self.messages[self.base.position - _FIRST :])
