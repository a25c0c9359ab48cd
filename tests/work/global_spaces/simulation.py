"""Regions that run the real Lua on a real Redis, and the real folds. Only links, clocks and timers are the test's."""

import itertools
import json
from collections import Counter, defaultdict, deque
from decimal import Decimal
from functools import cache
from pathlib import Path

import msgspec

import sidecar
from sidecar.core.errors import BackendUnavailable
from sidecar.core.redis.lua_folders import LuaFolder
from sidecar.core.redis.lua_library import Program
from sidecar.work.global_spaces.folds import fold_all
from sidecar.work.global_spaces.messages import read_message
from sidecar.work.state.handover import send_writes
from sidecar.work.state.writes import parse_delete, parse_patch, parse_put

METADATA = ("bases", "log", "patches", "marks", "unsettled", "unfolded", "since")
_numbers = itertools.count()


@cache
def program():
    package = Path(sidecar.__file__).parent
    folders = [package / "core", package / "work/state", package / "work/global_spaces", Path(__file__).parent]
    source = Program([LuaFolder(it / "lua", None) for it in folders], frozenset()).usual.source
    assert source.count(b'local clock = redis.call("TIME")') == 1
    return source.replace(b'local clock = redis.call("TIME")', b"local clock = batch.clock")


class Refused(Exception):
    pass


class Region:
    def __init__(self, world, name, skew_ms=0):
        self.world, self.name, self.skew_ms = world, name, skew_ms
        self.redis, self.prefix = world.redis, f"simulated:{{{world.number}{name}}}:"
        self.during_a_fold = None
        self.set(state="open", epoch="e", format=2, region=name, term=1, term_judged=1, test_peers="[]")

    def set(self, **meta):
        self.redis.hset(self.prefix + "meta", mapping=meta)

    @property
    def now(self):
        return self.world.now + self.skew_ms

    def run_batch(self, calls):
        """The results of as many as Redis takes in one batch."""
        clock = [self.now // 1000, self.now % 1000 * 1000]
        batch = {"agent": "a", "instance": "i", "highest_fence": 0, "format": 2, "epoch": "e", "clock": clock}
        packed = msgspec.msgpack.encode(batch | {"calls": [{"script": name, "args": args} for name, args in calls]})
        reply = msgspec.msgpack.decode(self.redis.evalsha(self.world.sha, 1, self.prefix + "meta", packed))
        assert "failures" not in reply, reply["failures"]
        if any(it["channel"] == "sent" for it in reply.get("signals", ())):
            for item in self.redis.lpop(self.prefix + "test_sent", 10**6) or ():
                peer, _, body = item.partition(b" ")
                self.world.links[self.name, peer.decode()].append(body)
                self.world.sent.append(body)
        self.world.batches[calls[0][0]] += 1
        return reply["results"]

    def run(self, script, args):
        (result,) = self.run_batch([(script, args)])
        if refusal := result.get("refusal"):
            if "handover" in refusal.get("fields", {}):
                raise BackendUnavailable(**refusal["fields"])
            raise Refused(refusal["code"])
        return result.get("value")

    async def call(self, script, args):
        """As `Scripts.call`, for the folds."""
        if script.name != "begin_fold" and self.during_a_fold:
            await self.during_a_fold()
        return script.decoder.decode(msgspec.msgpack.encode(self.run(script.name, args)))

    def configure(self, scope="global"):
        settings = {"history": 20} | ({"scope": scope} if scope == "global" else {})
        self.run("put_space", {"space": "s", "settings": json.dumps(settings)})

    async def write(self, key, body):
        """`body` is as in an ack's `state`, or has `purge`. False if it is refused for not fitting the key."""
        parse = parse_put if "value" in body else parse_delete if "delete" in body else parse_patch
        write = parse("s", key, msgspec.Raw(json.dumps({} if "delete" in body else body).encode()))
        write.purge = body.get("purge", False)

        async def send():
            return self.run("write_state", write)

        try:
            return bool(await send_writes([write], send))
        except Refused as refusal:
            assert str(refusal) in ("patch_mismatch", "not_found"), refusal
            return False

    def values(self):
        items, after = {}, None
        while True:
            page = self.run(
                "list_state", {"space": "s", "prefix": "", "after": after, "limit": 500, "max_bytes": 10**7}
            )
            items |= {it["key"]: json.loads(it["value"], parse_float=Decimal) for it in page["items"]}
            if "at" in page and not (after := page.get("last")):
                return items

    def timers(self):
        return self.redis.zrange(self.prefix + "timers", 0, -1, withscores=True)

    async def serve_timers(self):
        scripts = {b"global_space": "tend_global_space", b"space": "tend_space", b"history": "tend_history"}
        served = False
        for timer, due in self.timers():
            kind = timer.split()[0]
            if due <= self.now and kind == b"global_fold":
                served = True
                await fold_all(self, "s")
            elif due <= self.now and kind in scripts:
                served = True
                self.run(scripts[kind], {"space": "s"})
        return served

    def metadata(self):
        """What should be gone once all is settled."""
        kept = [part for part in METADATA if self.redis.exists(f"{self.prefix}global_{part}:s")]
        keys = {it.decode() for it in self.redis.hkeys(f"{self.prefix}global_keys:s")}
        return kept + sorted(keys - set(self.values()))

    def keys(self):
        return self.redis.keys(self.prefix + "*")

    def back_up(self):
        return {key: self.redis.dump(key) for key in self.keys()}

    def restore(self, backup):
        peers = self.redis.hget(self.prefix + "meta", "test_peers")
        self.redis.delete(*self.keys())
        for key, dump in backup.items():
            self.redis.restore(key, 0, dump)
        term = next(_numbers) + 2
        self.set(term=term, term_judged=term, test_peers=peers)


class Simulation:
    def __init__(self, redis):
        self.redis, self.number = redis, next(_numbers)
        self.sha = redis.script_load(program())
        self.now = 1_800_000_000_000
        self.regions, self.links, self.sent, self.batches = {}, defaultdict(deque), [], Counter()

    def add(self, *names, **skews):
        self.regions |= {name: Region(self, name, skews.get(name, 0)) for name in names}
        return [self.regions[name] for name in names]

    def link(self, *regions):
        for region in regions:
            region.set(test_peers=json.dumps([it.name for it in regions if it is not region]))
        for region in regions:
            region.run("share_space", {"space": "s"})

    def start(self, *names, **skews):
        regions = self.add(*names, **skews)
        self.link(*regions)
        for region in regions:
            region.configure()
        return regions

    def exchange_snapshots(self, region):
        """What the links ask for when one side has lost writes."""
        self.now += 1
        for other in self.regions.values():
            if other is not region:
                region.run("share_space", {"space": "s", "region": other.name})
                other.run("share_space", {"space": "s", "region": region.name})

    def deliver(self, source, target, count=10**9):
        """Returns the messages."""
        link = self.links[source.name, target.name]
        bodies = [link.popleft() for _ in range(min(count, len(link)))]
        calls = deque(("receive", {"region": source.name, "message": read_message(it)}) for it in bodies)
        while calls:
            for result in target.run_batch(list(itertools.islice(calls, 50))):
                assert "refusal" not in result, result
                calls.popleft()
        return bodies

    async def settle(self, *regions):
        """Until these regions have nothing more to say or to do, which must come about."""
        regions = regions or list(self.regions.values())
        for _ in range(300):
            is_busy = any([*itertools.starmap(self.deliver, itertools.permutations(regions, 2))])
            if not any([is_busy] + [await it.serve_timers() for it in regions]):
                if not any(name.startswith(b"global") for it in regions for name, _ in it.timers()):
                    return
                self.now += 1000
        raise AssertionError("the regions never come to rest")

    def close(self):
        for region in self.regions.values():
            self.redis.delete(*region.keys())
