import gc
import logging
import os
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from sidecar.cli.local.binaries import find_binaries
from sidecar.cli.local.servers import NatsServer, RedisServer
from sidecar.core import kernel, timing

# Here, because the tests of other folders import these too.
pytest.register_assert_rewrite(
    "tests.harness",
    "tests.providers.proxy.recorded",
    "tests.work.a2a.callers",
    "tests.work.steps.calls",
    "tests.work.mcp.calls",
    "tests.work.jobs.calls",
    "tests.work.runs.graphs",
    "tests.work.state.calls",
)

from tests.harness import oracle  # noqa: E402
from tests.harness.client import Client  # noqa: E402
from tests.harness.fleet import Fleet  # noqa: E402
from tests.harness.world import World  # noqa: E402

# What `make test-slow` runs and `make test` does not: failovers, installs, the last release and long generated runs.
SLOW = (
    "tests/api/openapi/test_schemathesis.py",
    "tests/api/test_limits_under_caps.py",
    "tests/chaos/test_command.py",
    "tests/cli/backup/test_topologies.py",
    "tests/cli/test_demo.py",
    "tests/cli/test_demo_regions.py",
    "tests/core/faults/test_soak.py",
    "tests/core/faults/test_takeover.py",
    "tests/core/ha/",
    "tests/core/journal/test_acknowledged.py",
    "tests/core/journal/test_nats_faults.py",
    "tests/core/journal/test_two_primaries.py",
    "tests/examples/test_readme.py",
    "tests/ops/stores/test_dropping.py",
    "tests/release/",
    "tests/test_packaging.py",
    "tests/work/runs/test_large_runs.py",
)

# Those of them that CI has no time for. They check what others do, with generated requests or at a larger size.
LONG = (
    "tests/api/openapi/test_schemathesis.py",
    "tests/chaos/test_command.py::test_a_short_run_finds_no_violation[journal]",
    "tests/core/faults/test_soak.py",
    "tests/work/runs/test_large_runs.py",
)

# What runs over the socket as well as over HTTP. `--transport socket` runs any test over it.
OVER_BOTH = (
    "tests/api/test_bad_input.py::test_bad_",
    "tests/api/test_bad_input.py::test_input_at_the_limits",
    "tests/api/test_idempotency.py",
    "tests/api/test_policy.py::test_anothers_delivery",
    "tests/api/test_policy.py::test_what_is_not_listed",
    "tests/messaging/events/test_publishing.py",
    "tests/messaging/queues/test_deliveries.py",
    "tests/work/once/test_waiting.py",
)

# What checks a wait that `long_waits` extends, or sits one out: for a frozen server, a lost request or a missing right.
REAL_WAITS = (
    "tests/chaos/",
    "tests/core/faults/",
    "tests/core/ha/",
    "tests/core/journal/test_migration.py::test_a_missing_nats_right",
    "tests/core/journal/test_nats_faults.py::test_while_nats_is_frozen",
    "tests/core/upgrades/test_first_use.py::test_a_released_sidecar_that_races",
    "tests/messaging/artifacts/test_transfer.py::test_a_killed_sidecars_upload",
    "tests/messaging/regions/test_calls.py::test_a_hold_outlasts_the_sidecar",
    "tests/ops/metrics/test_metrics.py::test_the_ops_listener_is_scraped",
    "tests/ops/stores/test_dropping.py",
    "tests/release/test_dropping.py",
    "tests/work/leases/test_hold.py::test_the_holder_is_told_while_redis_is_still_frozen",
    "tests/work/leases/test_outages.py",
    "tests/work/state/test_own_writes.py::test_a_key_whose_write_has_an_unknown_outcome",
    "tests/work/state/test_staleness.py::test_without_redis",
)

# Container images often switch the bytecode cache off. Each worker and each command would then compile all it imports.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--durability", choices=("journal", "redis"), default="journal", help="of the `fleet` fixture")
    parser.addoption("--transport", choices=("http", "socket"), help="of the sidecars' clients")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    is_free = not (metafunc.config.getoption("transport") or test.get_closest_marker("transport"))
    if is_free and test.nodeid.startswith(OVER_BOTH):
        metafunc.parametrize("transport", ["http", "socket"], indirect=True)


@pytest.fixture(autouse=True)
def transport(request):
    marker = request.node.get_closest_marker("transport")
    chosen = marker.args[0] if marker else request.config.getoption("transport")
    Client.transport = getattr(request, "param", chosen or "http")


def _durability(request, usual):
    marker = request.node.get_closest_marker("durability")
    return marker.args[0] if marker else usual


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW):
        item.add_marker("slow")
    if item.nodeid.startswith(LONG):
        item.add_marker("long")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Spread the files of slow tests among the others, so that few run at once and none is left for the end."""
    heavy = {it.path for it in items if it.get_closest_marker("slow") or it.get_closest_marker("tools")}
    files, places = list(dict.fromkeys(it.path for it in items)), {}
    for group, share in (([it for it in files if it in heavy], 0.75), ([it for it in files if it not in heavy], 1)):
        places |= {file: share * number / len(group) for number, file in enumerate(group)}
    items.sort(key=lambda it: (places[it.path], it.path))


def pytest_collection_finish():
    """Spare the garbage collector all that has been imported, and run it as seldom as the `sidecar` command does."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def lua_read_once():
    """Reading and joining the package's Lua is much of a sidecar's start. A test's own Lua is read each time."""
    read, package, libraries = kernel.LuaLibrary, Path(kernel.__file__).parents[1], {}

    def cached(folders, *rest):
        key = repr((folders, rest))
        if key not in libraries or not all(folder.is_relative_to(package) for folder in folders):
            libraries[key] = library = read(folders, *rest)
            library.join = cache(library.join)
        return libraries[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "LuaLibrary", cached)
        yield


@pytest.fixture(scope="session")
def binaries():
    found = find_binaries()
    # NATS would spend a fifth of its CPU time on idle threads and on collecting a small heap.
    return replace(found, env={**found.env, "GOMAXPROCS": "1", "GOGC": "400"})


def _redis(binaries, folder):
    # With "everysec", Redis puts off writing while a slow fsync lasts, and a kill then loses acknowledged writes.
    return RedisServer(binaries, folder, options=["appendfsync no"])


@pytest.fixture(scope="session")
def shared_backends(binaries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    with NatsServer(binaries, folder / "nats") as nats, _redis(binaries, folder / "redis") as redis:
        yield nats, redis


@pytest.fixture
def no_errors_logged(caplog):
    """A fault in background work only shows in the log, so an error there fails the test."""
    yield
    records = [*caplog.get_records("call"), *caplog.records]
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []


@pytest.fixture(autouse=True)
def long_waits(request):
    """A busy machine must not look like an outage. These stay below the tests' own waits, as a request may be lost."""
    with pytest.MonkeyPatch.context() as patch:
        if not (request.node.nodeid.startswith(REAL_WAITS) or "guarded" in request.fixturenames):
            patch.setattr(timing, "BACKEND_DEADLINE_SECONDS", 8.0)
            for name in ("GATE_WAIT_SECONDS", "OUTPUT_FLUSH_SECONDS", "LAST_WRITES_SECONDS"):
                patch.setattr(timing, name, 6.0)
        yield


@pytest.fixture
def patient(monkeypatch):
    """For heavy work, which a busy machine can hold up for so long that a healthy backend would count as gone."""
    monkeypatch.setattr(timing, "BACKEND_DEADLINE_SECONDS", 30)


@pytest.fixture
async def fleet(request, shared_backends, tmp_path, no_errors_logged):
    """A namespace on servers that other tests use too. In the end, its journal must add up to what Redis has."""
    fleet = Fleet(*shared_backends, tmp_path, _durability(request, request.config.getoption("durability")))
    yield fleet
    try:
        await fleet.close()
        await oracle.check(fleet)
    finally:
        await fleet.remove_namespace()


@pytest.fixture
async def own_fleet(request, binaries, tmp_path, no_errors_logged):
    """A namespace on servers of its own, which the test may kill, freeze, fill or empty."""
    with NatsServer(binaries, tmp_path / "nats") as nats, _redis(binaries, tmp_path / "redis") as redis:
        fleet = Fleet(nats, redis, tmp_path, _durability(request, "redis"))
        yield fleet
        await fleet.close()
        # Nothing reads their data again, so they need no time to save it.
        nats.kill()
        redis.kill()


def _servers_on_demand(stack, binaries, folder):
    @cache
    def servers_of(region):
        nats, redis = NatsServer(binaries, folder / f"nats-{region}"), _redis(binaries, folder / f"redis-{region}")
        return stack.enter_context(nats), stack.enter_context(redis)

    return servers_of


@pytest.fixture(scope="session")
def shared_regions(binaries, tmp_path_factory):
    with ExitStack() as stack:
        yield _servers_on_demand(stack, binaries, tmp_path_factory.mktemp("regions"))


@pytest.fixture
async def world(request, shared_regions, tmp_path, no_errors_logged):
    """Regions on servers that other tests use too. In the end, each one's journal must add up to its Redis."""
    world = World(shared_regions, tmp_path, _durability(request, request.config.getoption("durability")))
    yield world
    await world.close()


@pytest.fixture
async def own_world(request, binaries, tmp_path, no_errors_logged):
    """Regions on servers of their own, which the test may kill, freeze, fill or empty."""
    with ExitStack() as stack:
        world = World(_servers_on_demand(stack, binaries, tmp_path), tmp_path, _durability(request, "redis"))
        yield world
        await world.close(is_checked=False)
        for fleet in world.fleets.values():
            fleet.nats.kill()
            fleet.redis.kill()


@pytest.fixture
async def sidecar(fleet):
    return await fleet.start("first")


@pytest.fixture
async def other(fleet):
    """A second sidecar in the same namespace."""
    return await fleet.start("second")
