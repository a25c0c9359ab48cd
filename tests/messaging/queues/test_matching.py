import asyncio
from itertools import product

from sidecar.core.formats.patterns import Patterns


async def test_a_batch_reaches_the_right_subscriptions_without_trying_each(sidecar, monkeypatch):
    patterns = [".".join(it) for size in (1, 2) for it in product("ab*", repeat=size)] + [">", "a.>", "*.b.>", "a.*.>"]
    types = [".".join(it) for size in (1, 2, 3) for it in product("abc", repeat=size)]
    expected = [sum(map(Patterns([pattern]).match, types)) for pattern in patterns]
    for number, pattern in enumerate(patterns):
        await sidecar.subscribe(f"s{number:02}", [pattern, pattern], max_backlog=1000)
    for number in range(50):
        await sidecar.subscribe(f"unrelated{number}", [f"unrelated.n{number}.>"], max_backlog=1000)
    tried, match = [], Patterns.match
    monkeypatch.setattr(Patterns, "match", lambda self, text: tried.append(text) or match(self, text))

    (await sidecar.post("/v1/events", [{"type": it} for it in types])).ok(202)

    assert len(tried) <= len(types) * len(patterns)
    listed = (await sidecar.get("/v1/subscriptions", limit=100)).ok()["subscriptions"]
    assert [it["backlog"] for it in listed] == expected + [0] * 50


async def test_an_event_for_many_subscriptions_can_be_taken_from_each_once_it_is_accepted(sidecar):
    names = [f"s{number:03}" for number in range(150)]
    await asyncio.gather(*(sidecar.subscribe(name) for name in names))

    for _ in range(3):
        await sidecar.publish()
        taken = await asyncio.gather(*map(sidecar.next, reversed(names)))
        assert list(map(len, taken)) == [1] * len(names)
