"""A standby: mirrors of a namespace's streams, in another JetStream domain.

JetStream mirrors messages, but no settings and no purges. So each mirror's description holds its origin's settings.
"""

import asyncio
import time
from typing import Any

import msgspec
import orjson

from sidecar.cli.backup.session import Refused, Session
from sidecar.cli.output import Failure
from sidecar.core.nats.label import label_of
from sidecar.core.nats.stream import Stream, StreamInfo

_NOT_THERE = (10059, 10037)  # no such stream, no such message
_SHARED = ("storage", "discard", "max_age", "max_msgs_per_subject", "allow_rollup_hdrs")
_ROOM = 2  # times the origin's limit, for what the origin has removed and the mirror has not
_AFRESH = "Delete the standby's streams, and run this again."


def as_origin(config: dict[str, Any], stored_bytes: int) -> dict[str, Any]:
    """The settings with which to restore a stream, which for a mirror are its origin's."""
    if not config.get("mirror"):
        return config
    origin = _origin_of(config)
    if origin["max_bytes"] > 0:
        # NATS would meet a limit below what the mirror holds by dropping the oldest.
        origin["max_bytes"] = max(origin["max_bytes"], stored_bytes * 5 // 4)
    return origin | {"num_replicas": config["num_replicas"]}


def _origin_of(config: dict[str, Any]) -> dict[str, Any]:
    try:
        return msgspec.json.decode(config.get("description", ""), type=dict[str, Any])
    except msgspec.DecodeError:
        raise Failure(f"{config['name']} is a mirror that `sidecar mirror` did not make.") from None


async def tend(session: Session, domain: str, wait: float) -> dict[str, int]:
    """Make or update each mirror. Returns how many of the messages that its origin had at first it still lacks."""
    api, log, origins = f"$JS.{domain}.API", session.streams.log, {}
    for stream in sorted(session.streams.all, key=lambda stream: stream is not log):
        mirror = await session.info(stream)
        if mirror and not mirror.config.get("mirror"):
            raise Failure("This NATS has the namespace itself. Set SIDECAR_NATS_URL to the standby's.")
        answer = await _ask_origin(session, domain, f"INFO.{stream.name}", {})
        origin = msgspec.convert(answer, StreamInfo) if answer else None
        if origin is None and stream is log:
            raise Failure(f"The domain {domain} has no namespace '{session.namespace.name}'.")
        if mirror and not (origin and _continues(origin, mirror)):
            raise Failure(f"The origin has removed or recovered {stream.name} since it was mirrored. {_AFRESH}")
        if origin:
            await (stream.update if mirror else stream.create)(_mirror_of(origin, api, session.settings.nats_replicas))
            origins[stream] = origin.state
    deadline, lags = time.monotonic() + wait, {}
    for stream, state in origins.items():
        while True:
            lags[stream.name] = await _lag(session, domain, stream, state.last_seq)
            if not lags[stream.name] or time.monotonic() >= deadline:
                break
            await asyncio.sleep(0.1)
    # Only now: a journal that is behind may still need its older snapshot, and the events of that time.
    if not any(lags.values()):
        for stream, state in origins.items():
            await stream.purge_below(state.first_seq if state.messages else 0)
    return lags


async def _lag(session: Session, domain: str, stream: Stream, last: int) -> int:
    """Counted from the next message that the origin has, since a mirror never gets those that were deleted first."""
    held = (await session.patiently(stream.require_info)).state.last_seq
    if held >= last:
        return 0
    following = await _ask_origin(session, domain, f"MSG.GET.{stream.name}", {"seq": held + 1, "next_by_subj": ">"})
    return max(last - int(following["message"]["seq"]) + 1, 0) if following else 0


async def _ask_origin(session: Session, domain: str, verb: str, request: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return await session.ask(f"read the domain {domain}", f"$JS.{domain}.API.STREAM.{verb}", orjson.dumps(request))
    except Refused as refusal:
        if refusal.code not in _NOT_THERE:
            raise
        return None


def _continues(origin: StreamInfo, mirror: StreamInfo) -> bool:
    earlier = StreamInfo(_origin_of(mirror.config), mirror.state)
    return origin.state.last_seq >= mirror.state.last_seq and label_of(origin).epoch == label_of(earlier).epoch


def _mirror_of(origin: StreamInfo, api: str, replicas: int | None) -> dict[str, Any]:
    config = origin.config
    return {name: config[name] for name in _SHARED if name in config} | {
        "name": config["name"],
        "mirror": {"name": config["name"], "external": {"api": api}},
        "description": orjson.dumps(config).decode(),
        "max_bytes": max(_ROOM * config["max_bytes"], -1),
        "num_replicas": replicas or 1,
    }
