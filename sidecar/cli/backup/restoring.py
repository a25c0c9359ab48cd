"""Puts a backup on empty servers. Sidecars are kept out by a feature that none has, until the very last step."""

import asyncio
import itertools
import time
from functools import partial
from typing import Any

import msgspec

from sidecar.cli.backup.archive import Reader, Saved
from sidecar.cli.backup.progress import Progress
from sidecar.cli.backup.session import RIGHTS, Refused, Session
from sidecar.cli.backup.transfer import upload
from sidecar.cli.output import Failure, counted, note
from sidecar.core.errors import BackendUnavailable, SidecarError
from sidecar.core.log.entries import KEY_HEADER
from sidecar.core.namespace import Level, random_id
from sidecar.core.nats.label import UNFINISHED_RESTORE, Label, dedup_window_of, label_of
from sidecar.core.nats.stream import Appended, Stream, StreamInfo

_RESTART = "All is in place, but this NATS knows a repeated event only after a restart. Restart its servers."
_CLAIMED_AGAIN = 2
_STALL_SECONDS = 7
_REPLICA_SECONDS = 0.5
_REPLICATION_SECONDS = 3600
_NAME_IN_USE = 10130
_ELECTING = 10008
_UNPLACED = (10005, 10023, 10074)
_AGAIN = "The namespace stays closed until `sidecar restore` has been run again."

# The claim covers the time in which NATS has no log to carry the label. Its epoch keeps a first start from another.
_CLAIM = b"""
local epoch, features = unpack(redis.call("HMGET", KEYS[1], "epoch", "features"))
if (epoch or features) and features ~= ARGV[1] then return 0 end
redis.call("HSET", KEYS[1], "epoch", ARGV[1], "features", ARGV[1], "format", 2, "restore", ARGV[2])
return features and 2 or 1
"""
_RELEASE = b"""
if redis.call("HMGET", KEYS[1], "restore")[1] ~= ARGV[2] then return 0 end
redis.call("HDEL", KEYS[1], "epoch", "features", "format", "restore")
return 1
"""


class Restore:
    def __init__(self, session: Session, backup: Reader, replaces_mirrors: bool) -> None:
        self._session = session
        self._backup = backup
        self._replaces_mirrors = replaces_mirrors
        self._streams = {stream.name: stream for stream in session.streams.all}
        self._token = random_id()
        manifest, name = backup.manifest, session.namespace.name
        if manifest.namespace != name:
            raise Failure(f"This is a backup of '{manifest.namespace}', and SIDECAR_NAMESPACE is '{name}'.")
        if unknown := [saved.name for saved in manifest.streams if saved.name not in self._streams]:
            raise Failure(f"The backup has {', '.join(unknown)}, which only a later release can restore.")
        self._log = next(saved for saved in manifest.streams if saved.name == session.streams.log.name)
        # In the label once all of this very file is in NATS, so that a restore can go on after NATS's restart.
        self._filled = f"filled_{backup.checksum[:16]}"

    async def run(self) -> None:
        session = self._session
        if (session.settings.nats_replicas or 1) > 1 and not session.nats.is_clustered:
            raise Failure(f"NATS is a single server, and SIDECAR_NATS_REPLICAS is {session.settings.nats_replicas}.")
        leftovers = await self._leftovers()
        if not (claim := await self._in_redis(_CLAIM)):
            raise Failure(f"Redis already has the namespace '{session.namespace.name}'. A restore needs empty servers.")
        try:
            if not await self._is_filled():
                if session.nats.is_clustered and (claim == _CLAIMED_AGAIN or leftovers):
                    # A cluster gives up an interrupted restore after 5 s, and then removes whatever has its name.
                    await asyncio.sleep(_STALL_SECONDS)
                await self._fill(leftovers)
            await self._open()
        except (Failure, SidecarError) as error:
            raise Failure(f"{error.message if isinstance(error, Failure) else error.detail} {_AGAIN}") from None

    async def _leftovers(self) -> list[Stream]:
        """The streams that may be replaced, with the log last: its label is what allows that."""
        session, log = self._session, self._session.streams.log
        found = {stream: info for stream in self._streams.values() if (info := await session.info(stream))}
        own = [stream for stream, info in found.items() if not info.config.get("mirror")]
        if own and not (log in found and _is_unfinished(found[log])):
            raise Failure(f"NATS already has the namespace '{session.namespace.name}'. A restore needs empty servers.")
        if len(own) < len(found) and not self._replaces_mirrors:
            raise Failure("NATS has mirrors of this namespace. To promote the standby, add --replace-mirrors.")
        return sorted(found, key=lambda stream: stream is log)

    async def _is_filled(self) -> bool:
        info = await self._session.info(self._session.streams.log)
        return info is not None and self._filled in label_of(info).level.features

    async def _fill(self, leftovers: list[Stream]) -> None:
        session = self._session
        for stream in leftovers:
            await session.patiently(stream.remove)
        await self._put(self._log, {"description": self._closed_label()})
        for saved in self._backup.manifest.streams:
            if saved is not self._log:
                await self._put(saved, {})
        await session.patiently(self._mark_journal)
        await self._relabel(self._closed_label(self._filled))

    async def _open(self) -> None:
        for saved in self._backup.manifest.streams:
            if not await self._session.info(self._streams[saved.name]):
                await self._relabel(self._closed_label())
                raise Failure(f"NATS has lost {saved.name} amid the restore.")
        if not await self._session.patiently(self._knows_duplicates):
            raise Failure(_RESTART)
        if not await self._in_redis(_RELEASE):
            raise Failure("Redis has lost its data amid the restore, or another restore has begun.")
        await self._relabel(self._log.config["description"])

    def _closed_label(self, *features: str) -> str:
        label = msgspec.json.decode(self._log.config["description"], type=Label)
        return msgspec.json.encode(label.raised_to(Level(2, frozenset({UNFINISHED_RESTORE, *features})))).decode()

    async def _relabel(self, description: str) -> None:
        session, log = self._session, self._session.streams.log
        config = (await session.patiently(log.require_info)).config
        await session.patiently(partial(log.update, config | {"description": description}))

    async def _knows_duplicates(self) -> bool:
        """NATS 2.15 fills its dedup window when it loads a stream, and not when it restores one."""
        session, log = self._session, self._session.streams.log
        info = await log.require_info()
        last = await log.ask_leader(seq=info.state.last_seq) if info.state.messages else None
        if not (last and last.time and KEY_HEADER in last.headers):
            return True
        # The log allows no rollup, so this is never stored. NATS looks for a duplicate before it refuses it.
        headers = {KEY_HEADER: last.headers[KEY_HEADER], "Nats-Rollup": "sub"}
        reply = await session.nats.request(session.namespace.subject("log.probe"), b"", headers)
        if not reply.data:
            raise BackendUnavailable(f"No NATS server answers for the stream {log.name}.")
        is_outside_window = last.time + dedup_window_of(info) < time.time()
        return msgspec.json.decode(reply.data, type=Appended).duplicate or is_outside_window

    async def _put(self, saved: Saved, changes: dict[str, Any]) -> None:
        session, name = self._session, saved.name
        replicas = session.settings.nats_replicas or (saved.config["num_replicas"] if session.nats.is_clustered else 1)
        # A placement names the old servers.
        config = saved.config | changes | {"num_replicas": replicas, "placement": None}
        with Progress(f"Restoring {name}", self._backup.size(name)) as progress:
            await session.patiently(partial(self._upload, Saved(config, saved.state), progress))
        info = await self._replicated(self._streams[name])
        note(f"Restored {name}: {counted(info.state.messages, 'message')}")

    async def _replicated(self, stream: Stream) -> StreamInfo:
        """A cluster restores to one server, and the others then catch up from that."""
        for waited in itertools.count():
            if self._session.nats.is_clustered:
                await asyncio.sleep(_REPLICA_SECONDS)
            info = await self._session.patiently(stream.require_info)
            behind = [peer.name for peer in (info.cluster.replicas if info.cluster else ()) if not peer.current]
            if not behind:
                break
            if waited * _REPLICA_SECONDS > _REPLICATION_SECONDS:
                raise Failure(f"{stream.name} has not reached {', '.join(behind)}.")
            if waited % 20 == 4:
                note(f"Waiting for {stream.name} to reach {', '.join(behind)}")
        return info

    async def _upload(self, saved: Saved, progress: Progress) -> None:
        try:
            await upload(self._session, saved, self._backup.open(saved.name), progress.show)
        except Refused as refusal:
            if refusal.code == _NAME_IN_USE:
                # A cluster can keep the name of an interrupted restore, and show no such stream.
                await self._streams[saved.name].remove()
                raise BackendUnavailable(refusal.message) from None
            if refusal.code == _ELECTING:
                raise BackendUnavailable(refusal.message) from None
            if refusal.code in _UNPLACED:
                servers = counted(saved.config["num_replicas"], "server")
                needs = f"It needs {servers} with room; SIDECAR_NATS_REPLICAS sets how many."
                raise Failure(f"{refusal.message} {needs}") from None
            raise

    async def _mark_journal(self) -> None:
        """So that the Redis which is rebuilt from it skips the revisions that were handed out after the backup."""
        journal = self._session.journal
        if end := await journal.end(await journal.stream.info()):
            await journal.mark(end.head.epoch, end.head.generation, self._token, is_restored=True)

    async def _in_redis(self, script: bytes) -> int:
        arguments = (f"{self._session.namespace.key_prefix}meta", UNFINISHED_RESTORE, self._token)
        reply = await self._session.redis.execute(b"EVAL", script, b"1", *map(str.encode, arguments))
        if isinstance(reply, Exception):
            raise Failure(f"Redis refused the restore: {reply}. {RIGHTS}")
        return int(reply)


def _is_unfinished(log: StreamInfo) -> bool:
    """By its epoch if a first start, which the claim came just too late to stop, has made the log."""
    label = label_of(log)
    return UNFINISHED_RESTORE in (label.epoch, *label.level.features)
