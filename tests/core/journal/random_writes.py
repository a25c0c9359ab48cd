"""Random commands of every kind that the recorder knows."""

import time

# By the type of key that they suit. A word in lower case is filled in.
WRITES = {
    "string": ["SET key value", "APPEND key value", "SET key value KEEPTTL", "SET key value PX life GET", "GETDEL key"],
    "hash": ["HSET key fields", "HDEL key members", "HINCRBY key counter count", "HSETNX key member value"],
    "set": ["SADD key members", "SREM key members", "SPOP key", "SPOP key count"],
    "zset": [
        "ZADD key scored",
        "ZADD key NX scored",
        "ZADD key XX CH scored",
        "ZADD key LT CH scored",
        "ZADD key CH GT scored",
        "ZADD key INCR count member",
        "ZREM key members",
        "ZPOPMIN key",
        "ZPOPMIN key count",
        "ZREMRANGEBYRANK key count count",
        "ZREMRANGEBYSCORE key -inf count",
    ],
    "list": [
        "RPUSH key members",
        "LPUSH key members",
        "LPOP key",
        "LPOP key count",
        "RPOP key",
        "RPOP key count",
        "LTRIM key count -1",
        "LTRIM key -50 -1",
    ],
    "any": [
        "DEL key",
        "UNLINK key other",
        "RENAME key other",
        "COPY key other",
        "COPY key other REPLACE",
        "PEXPIRE key life",
        "PEXPIRE key life GT",
        "PEXPIREAT key deadline",
        "SET key value NX PX life",
        "SET key value PX life",
    ],
}
_MEMBERS = 500
_FILLS = {"hash": 50, "set": 400, "zset": 400, "list": 60}  # each takes many pages


class RandomWrites:
    def __init__(self, chance, keys):
        self._chance = chance
        self._keys = keys

    def next(self, types):
        """`types` has the type that each key had before this batch."""
        chance = self._chance
        key, kind = chance.choice(list(zip(self._keys, types, strict=True)))
        if chance.random() < 0.06:
            return self._fill_in(chance.choice(WRITES["any"]), key)
        if kind != "none":
            return self._fill_in(chance.choice(WRITES[kind]), key)
        kind = chance.choice([*_FILLS, "list", "string"])
        if chance.random() < 0.5:
            return self._fill_in(chance.choice(WRITES[kind]), key)
        return self._fill_in(WRITES[kind][0], key, _FILLS.get(kind))

    def _member(self):
        # Redis keeps a key with one long member as a table, which it scans bit by bit.
        number = self._chance.randrange(_MEMBERS)
        return f"{number}" + "." * (70 if number % 10 == 0 else 0)

    def _value(self):
        """Now and then of several pieces."""
        return f"é\0{self._chance.random()}" * (7000 if self._chance.random() < 0.004 else 1)

    def _score(self):
        return self._chance.choice([self._chance.randrange(100), self._chance.random() * 100, 2**53 - 1, "inf"])

    def _fill_in(self, template, key, count=None):
        chance = self._chance
        several = range(count or chance.randint(1, 4))
        life = chance.choice([1, 5, 20, 100, 3_600_000, 3_600_000])
        words = {
            "key": lambda: [key],
            "other": lambda: [chance.choice([it for it in self._keys if it != key])],
            "value": lambda: [self._value()],
            "member": lambda: [self._member()],
            "members": lambda: [self._member() for _ in several],
            "fields": lambda: [part for _ in several for part in (self._member(), self._value())],
            "scored": lambda: [part for _ in several for part in (self._score(), self._member())],
            "counter": lambda: [f"counter{chance.randrange(3)}"],
            "count": lambda: [chance.randrange(6)],
            "life": lambda: [life],
            "deadline": lambda: [int(time.time() * 1000) + life - 3],
        }
        return [part for word in template.split() for part in (words[word]() if word in words else [word])]
