"""What one idle sidecar, with a subscription and an agent waiting on it, asks of its backends.

Backend requests a second of one sidecar with a subscription and one waiting long poll, from after the checkpoint of
that subscription. A namespace with artifacts adds its sweep, once a minute by one sidecar. Relays count Redis client
commands (not the calls inside Lua) and NATS client operations. NATS `PING` and `PONG` are listed when they occur, but
do not count towards the target.
"""

import time

from benchmarks.agents import over_http
from benchmarks.daemons import Daemon
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.relay import Relay
from benchmarks.results import Figure, Result, Target
from benchmarks.wire import read_nats_operation, read_redis_command

MOST_REQUESTS_A_SECOND = 0.2
# The subscription is copied and checkpointed once, by the upkeep after its creation.
START_UP_SECONDS = 70
# The mean time between a sidecar's ticks. A window of this length holds one of each, whatever their phases.
TICK_SECONDS = 12.3


def start_waiting_agent(lab: Lab, daemon: Daemon) -> None:
    daemon.wait_until_ready()
    daemon.subscribe()
    ledger = str(lab.folder / "idle.ledger")
    lab.spawn("idle-consumer", ["benchmarks.agents.consumer", over_http.__name__, daemon.url, ledger, "1", "1"])


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    nats = lab.cleanup.enter_context(Relay(lab.nats, read_nats_operation))
    redis = lab.cleanup.enter_context(Relay(lab.redis, read_redis_command))
    daemon = Daemon(lab, "idler", nats.url, redis.url)
    start_waiting_agent(lab, daemon)
    time.sleep(START_UP_SECONDS)

    if not (nats.take_counts() and redis.take_counts()):
        raise BenchmarkError("The sidecar started without going through the relays.")
    time.sleep(options.idle_seconds)
    counts = {f"Redis {name}": count for name, count in sorted(redis.take_counts().items())}
    counts |= {f"NATS {name}": count for name, count in sorted(nats.take_counts().items())}
    lab.check_running()
    if not daemon.is_ready():
        raise BenchmarkError("The idle sidecar is no longer ready.")

    everything = sum(counts.values())
    requests = everything - counts.get("NATS PING", 0) - counts.get("NATS PONG", 0)
    counts |= {"all but NATS PING and PONG": requests, "all": everything}
    figures = [Figure("requests/s", name, [count / options.idle_seconds]) for name, count in counts.items()]
    target = Target("idle requests/s", requests / options.idle_seconds, "at most", MOST_REQUESTS_A_SECOND)
    return Result(f"Idle backend requests, over {options.idle_seconds:g} s", figures, [target])
