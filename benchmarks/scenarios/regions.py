"""Two regions with a round trip of 150 ms between them, beside a sidecar that is as far from its servers.

Each region has its own NATS and Redis, and one sidecar, which serves the agent and carries the link. Loopback relays
hold every byte for 75 ms each way, and do not limit the bandwidth. The distant sidecar has no regions: it reaches its
servers through such relays, and has a near sidecar to trade with. All share the machine's cores.

- `regions-write`: one caller writes one call at a time, with no pause, for a third of `--slice`: a `PUT` of 1 KiB, or a
  `PATCH` with `incr`. CPU includes the time until the link has carried all. The run fails unless both regions then have
  the last value, and every increment.
- `regions-visible`: from just before a write or a publish of 1 KiB in the first region, until a watch or a long poll in
  the second has it, and the same from the near sidecar to the distant one. They come one at a time, and p95 is over
  those of all rounds. The run fails unless each is the one that was sent.
- `regions-link`: 10,000 events of 1 KiB are published in batches of 500 by two callers. The clock runs from the first
  publish until the other side's subscription has them all, in at most 3 rounds. The distant sidecar publishes the same
  for the near one. The run fails unless each event then comes out once, in its origin's order.
- `regions-merge`: while the link is cut, each region makes half of the changes, over the socket. Half of those add to
  100 counters that both regions write, and half put new keys. The clock runs from when a region first shows a change of
  the other, which leaves out the pause before a reconnection, until both show all. Growth counts as linear if a change
  takes at most 1.2 times as long among 100,000 as among 20,000. The run fails unless both regions have every key and
  exact counters. The distant sidecar has no figure, since it takes no writes while it is cut off.
- `regions-patch`: 10 patches to a value of 100 KB, each after the last has arrived. The figure is all bytes that leave
  the writer's side until the regions have settled, with NATS's protocol, confirmations and reports of progress. The run
  fails unless the other side has the whole value.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

from aiohttp import ClientSession, ClientTimeout

from benchmarks.agents import over_socket
from benchmarks.agents.over_http import Client, Refused
from benchmarks.audience import watch
from benchmarks.driver import MOST_AT_ONCE, Request, call_all, publish_all, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import cpu_seconds
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.stats import percentile
from benchmarks.workload import FIRST_NUMBER, now, payload
from benchmarks.world import ABROAD, GLOBAL, HOME, LOCAL, SENT, OneHome, World, until
from sidecar.cli.local.distance import ROUND_TRIP_SECONDS

MOST_WRITE_RATIO = 1.5
MOST_VISIBLE_MS = ROUND_TRIP_SECONDS * 1000 / 2 + 25
LEAST_EVENTS_A_SECOND = 2000
MOST_GROWTH = 1.2
MOST_PATCH_BYTES = 1000

EVENTS, LINK_ROUNDS = 10_000, 3
CHANGES, COUNTERS, WRITERS = 100_000, 100, 200
PATCHES, VALUE_BYTES = 10, 100_000

REGIONS, DISTANT = "regions", "distant"
RATE, MERGING, SENT_BYTES = "events/s", "merging, s", "bytes sent for a patch to 100 KB"

_QUEUE = "/v1/subscriptions/bench"


def writes(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    world = World(lab)
    old = OneHome(lab, world.driver)
    ways = {"local": (world.home, LOCAL), "global": (world.home, GLOBAL), DISTANT: (old.far, "far")}
    made: dict[tuple[str, str], int] = defaultdict(int)

    async def repeat(method: str, client: Client, space: str, seconds: float) -> Slice:
        before = {role: cpu_seconds(pid) for role, pid in world.pids.items()}
        end, costs = now() + seconds * 1e9, list[float]()
        while not costs or now() < end:
            made[method, space] += 1
            body = {"value": payload(made[method, space])} if method == "PUT" else {"incr": {"n": 1}}
            start = now()
            await client.call(method, f"/v1/state/{space}/{method}", body)
            costs.append((now() - start) / 1e6)
        if space == GLOBAL:
            await world.settle()  # so that the link's work is not left to slow the next way
        cpu = {role: cpu_seconds(pid) - before[role] for role, pid in world.pids.items()}
        return Slice(len(costs), {"p50": percentile(costs, 50)}, cpu)

    result = Result("A write, one at a time", [])
    for method in ("PUT", "PATCH"):
        entrants = {name: _sliced(world, partial(repeat, method, *way)) for name, way in ways.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
        ratio = Figure(f"{method} over local", "global", ratios(slices["global"], slices["local"], "p50"))
        gain = Figure(f"{method} over global", DISTANT, ratios(slices[DISTANT], slices["global"], "p50"))
        result.figures += [*figures(slices, {"p50": f"{method} p50, ms"}), ratio, gain]
        for name in ("local", "global"):
            for role in world.pids:
                cpu_us = sum(it.cpu_seconds[role] for it in slices[name]) / sum(it.count for it in slices[name]) * 1e6
                result.figures.append(Figure(f"CPU µs for a {name} {method}", role, [cpu_us]))
        result.targets.append(Target(f"a global {method} over a local one", ratio.median, "at most", MOST_WRITE_RATIO))
    for (method, space), number in made.items():
        for client in world.clients if space == GLOBAL else [old.near if space == "far" else world.home]:
            if (value := world.driver.run(_read(client, space, method))) is None or value["n"] != number:
                raise BenchmarkError(
                    f"After {number} writes by {method} to the space {space}, a key has another value."
                )
    return result


def visibility(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    world, numbers = World(lab), count(FIRST_NUMBER)
    old = OneHome(lab, world.driver)
    world.driver.run(world.abroad.call("PUT", _QUEUE, {"types": [SENT]}))
    world.driver.run(old.near.call("PUT", _QUEUE, {"types": [SENT]}))

    async def changes(home: Client, url: str, space: str, seconds: float) -> list[float]:
        seen: asyncio.Queue[tuple[int, int]] = asyncio.Queue()

        async def change() -> float:
            number, start = next(numbers), now()
            await home.call("PUT", f"/v1/state/{space}/key", {"value": payload(number)})
            got, moment = await seen.get()
            if got != number:
                raise BenchmarkError(f"A watcher got change {got} in place of {number}.")
            await asyncio.sleep(options.settle_ms / 1000)
            return (moment - start) / 1e6

        async with ClientSession(timeout=ClientTimeout(total=None)) as session:
            watching = asyncio.create_task(
                watch(session, f"{url}/v1/watch/{space}", lambda number: seen.put_nowait((number, now())))
            )
            try:
                await seen.get()  # the snapshot
                await change()  # by which the watcher has caught up
                return await _for(seconds, change)
            finally:
                watching.cancel()

    async def events(home: Client, client: Client, seconds: float) -> list[float]:
        async def event() -> float:
            taking = asyncio.create_task(take(client, _QUEUE, 1))
            # For the long poll to find its queue empty.
            await asyncio.sleep(options.settle_ms / 1000 + (ROUND_TRIP_SECONDS if client is old.far else 0))
            number, start = next(numbers), now()
            await home.call("POST", "/v1/events", {"type": SENT, "data": payload(number)})
            (delivery,) = await taking
            delay = (now() - start) / 1e6
            if delivery["event"]["data"] != payload(number):
                raise BenchmarkError(f"A consumer got another event in place of {number}.")
            await client.call("POST", f"/v1/deliveries/{delivery['id']}/ack")
            return delay

        return await _for(seconds, event)

    for home, space in ((world.home, GLOBAL), (old.near, LOCAL)):
        world.driver.run(home.call("PUT", f"/v1/state/{space}/key", {"value": payload(next(numbers))}))
    world.driver.run(world.settle())
    ways = {
        ("a change", REGIONS): partial(changes, world.home, world.daemons[1].url, GLOBAL),
        ("a change", DISTANT): partial(changes, old.near, old.distant.daemon.url, LOCAL),
        ("an event", REGIONS): partial(events, world.home, world.abroad),
        ("an event", DISTANT): partial(events, old.near, old.far),
    }
    delays: dict[tuple[str, str], list[float]] = {way: [] for way in ways}
    for _ in range(options.rounds):
        for way, run in ways.items():
            delays[way] += world.driver.run(run(options.slice_seconds), options.slice_seconds)
    result = Result("From a write or a publish until it is seen abroad", [])
    for (what, way), own in delays.items():
        if min(own) < ROUND_TRIP_SECONDS * 1000 / 2:
            raise BenchmarkError(f"In the way '{way}', {what} did not go through the relay.")
        result.figures += [Figure(f"{what}: p{rank}, ms", way, [percentile(own, rank)]) for rank in (50, 95)]
        result.figures.append(Figure(f"{what}: samples", way, [len(own)]))
        if way == REGIONS:
            result.targets.append(Target(f"{what}: p95, ms", percentile(own, 95), "at most", MOST_VISIBLE_MS))
    return result


def link(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    world, size = World(lab), options.sized(EVENTS)

    async def carry(sender: Client, receiver: Client, size: int) -> float:
        events = [{"type": SENT, "data": payload(FIRST_NUMBER + number)} for number in range(size)]

        async def has_all() -> bool:
            return bool((await receiver.call("GET", _QUEUE))["backlog"] >= size)

        start = now()
        await publish_all(sender, events)
        await until(has_all, "The events did not all arrive")
        rate = size / (now() - start) * 1e9
        numbers = [it - FIRST_NUMBER for it in await _drain(receiver)]
        # Two callers publish, so only the order within each batch is known here.
        if sorted(numbers, key=lambda it: it // MOST_AT_ONCE) != list(range(size)):
            raise BenchmarkError("The events did not arrive once each, in their order.")
        return rate

    old = OneHome(lab, world.driver)
    ways = {REGIONS: (world.home, world.abroad), DISTANT: (old.far, old.near)}
    for sender, receiver in ways.values():
        world.driver.run(receiver.call("PUT", _QUEUE, {"types": [SENT]}))
        world.driver.run(carry(sender, receiver, min(size, MOST_AT_ONCE)))
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(min(options.rounds, LINK_ROUNDS)):
        for name, way in ways.items():
            rates[name].append(world.driver.run(carry(*way, size)))
    ours, theirs = (Figure(RATE, name, own) for name, own in rates.items())
    target = Target("events a second over a link", ours.median, "at least", LEAST_EVENTS_A_SECOND)
    return Result(f"{size:,} events of 1 KiB over a link", [ours, theirs], [target])


def merge(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    world, result, costs = World(lab), Result("Changes that were held during a partition", []), []
    # In fifths that give each counter as many increments from each region.
    fifth = 4 * COUNTERS * options.sized(CHANGES // 5 // (4 * COUNTERS))
    for size in (fifth, 5 * fifth):
        space = f"merge-{size}"
        world.driver.run(world.share(space))
        for relay in world.links.values():
            relay.block()
        start = now()
        world.driver.run(_write_apart(world, space, size // 4), size / 100)
        writing = (now() - start) / 1e9
        for relay in world.links.values():
            relay.unblock()
        merging = world.driver.run(_time_merge(world, space, size // 4))
        world.driver.run(_check_merged(world, space, size // 4))
        costs.append(merging / size)
        values = {"writing, s": writing, MERGING: merging, "merging, changes/s": size / merging}
        result.figures += [Figure(metric, f"{size:,} changes", [value]) for metric, value in values.items()]
    name = f"merging each of {5 * fifth:,} changes over each of {fifth:,}"
    result.targets.append(Target(name, costs[1] / costs[0], "at most", MOST_GROWTH))
    return result


def patches(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    world = World(lab)
    old, value = OneHome(lab, world.driver), {"n": 0, "text": "x" * VALUE_BYTES}

    def from_home() -> int:
        return world.links[ABROAD].bytes_to_server + world.links[HOME].bytes_from_server

    def from_afar() -> int:
        return sum(relay.bytes_to_server for relay in old.distant.relays)

    async def cost(writer: Client, reader: Client, space: str, sent: Callable[[], int]) -> float:
        async def write(method: str, body: object, number: int) -> None:
            async def has_arrived() -> bool:
                return bool(await _read(reader, space, "large") == value | {"n": number})

            await writer.call(method, f"/v1/state/{space}/large", body)
            await until(has_arrived, "A patched value did not arrive")

        await write("PUT", {"value": value}, 0)
        await world.settle(GLOBAL)
        if (before := sent()) < VALUE_BYTES:
            raise BenchmarkError("The value did not go through the relay.")
        for number in range(1, PATCHES + 1):
            await write("PATCH", {"incr": {"n": 1}}, number)
        await world.settle(GLOBAL)
        return (sent() - before) / PATCHES

    ours = world.driver.run(cost(world.home, world.abroad, GLOBAL, from_home))
    theirs = world.driver.run(cost(old.far, old.near, LOCAL, from_afar))
    return Result(
        "A patch to a large value",
        [Figure(SENT_BYTES, REGIONS, [ours]), Figure(SENT_BYTES, DISTANT, [theirs])],
        [Target(SENT_BYTES, ours, "at most", MOST_PATCH_BYTES)],
    )


def _sliced(world: World, run: Callable[[float], Any]) -> Callable[[float], Slice]:
    return lambda seconds: world.driver.run(run(seconds), seconds)


async def _for(seconds: float, measure: Callable[[], Awaitable[float]]) -> list[float]:
    end, values = now() + seconds * 1e9, [await measure()]
    while now() < end:
        values.append(await measure())
    return values


async def _read(client: Client, space: str, key: str) -> Any:
    """None if the key is absent."""
    try:
        return (await client.call("GET", f"/v1/state/{space}/{key}"))["value"]
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return None


async def _drain(client: Client) -> list[int]:
    numbers = []
    while deliveries := (await client.call("POST", f"{_QUEUE}/next?max={MOST_AT_ONCE}"))["deliveries"]:
        numbers += [it["event"]["data"]["n"] for it in deliveries]
        await client.call("POST", "/v1/acks", [{"id": it["id"]} for it in deliveries])
    return numbers


async def _write_apart(world: World, space: str, each: int) -> None:
    """`each` increments and as many new keys in each region, between keys that mark its first and last change."""

    async def write(region: str, url: str) -> None:
        requests: list[Request] = []
        for number in range(each):
            requests.append(("PATCH", f"/v1/state/{space}/counter.{number % COUNTERS}", {"incr": {"n": 1}}))
            requests.append(("PUT", f"/v1/state/{space}/{region}.{number}", {"value": number}))
        client = await over_socket.Client.open(url)
        try:
            await client.call("PUT", f"/v1/state/{space}/first.{region}", {"value": 0})
            await call_all(client, requests, WRITERS)
            await client.call("PUT", f"/v1/state/{space}/last.{region}", {"value": 0})
        finally:
            await client.close()

    await asyncio.gather(*map(write, (HOME, ABROAD), (daemon.url for daemon in world.daemons)))
    if any(await _shown(world, space, "first")):
        raise BenchmarkError("A change crossed a link that was cut.")


async def _shown(world: World, space: str, mark: str) -> list[bool]:
    """For each region, whether it shows the other's key of that name."""
    pairs = ((world.home, ABROAD), (world.abroad, HOME))
    return [await _read(client, space, f"{mark}.{peer}") is not None for client, peer in pairs]


async def _time_merge(world: World, space: str, each: int) -> float:
    async def has_begun() -> bool:
        return any(await _shown(world, space, "first"))

    async def has_ended() -> bool:
        if not all(await _shown(world, space, "last")):
            return False
        counters = [await _list(client, space, "counter.") for client in world.clients]
        return all(value == {"n": 2 * each // COUNTERS} for own in counters for value in own.values())

    await until(has_begun, "No change arrived")
    start = now()
    await until(has_ended, "The changes were not merged")
    return (now() - start) / 1e9


async def _check_merged(world: World, space: str, each: int) -> None:
    expected: dict[str, object] = {f"counter.{it}": {"n": 2 * each // COUNTERS} for it in range(COUNTERS)}
    for region in (HOME, ABROAD):
        expected |= {f"{region}.{it}": it for it in range(each)} | {f"first.{region}": 0, f"last.{region}": 0}
    await world.settle(space)
    for client in world.clients:
        if await _list(client, space, "") != expected:
            raise BenchmarkError("After the merge, a region lacks a key or has a wrong value.")


async def _list(client: Client, space: str, prefix: str) -> dict[str, Any]:
    path, values = f"/v1/state/{space}?limit={MOST_AT_ONCE}&prefix={prefix}", {}
    page = await client.call("GET", path)
    while True:
        values |= {it["key"]: it["value"] for it in page["items"]}
        if not page["cursor"]:
            return values
        page = await client.call("GET", f"{path}&cursor={page['cursor']}")
