"""Takes a backup while the namespace is at work."""

from datetime import UTC, datetime

from nats.aio.msg import Msg

from sidecar.api.assembly import on_first_use
from sidecar.cli.backup.archive import VERSION, Manifest, Saved, Writer
from sidecar.cli.backup.mirrors import as_origin
from sidecar.cli.backup.progress import Progress
from sidecar.cli.backup.session import Session
from sidecar.cli.backup.transfer import Frames, download
from sidecar.cli.output import Failure, counted, note
from sidecar.core.journal import JOURNAL
from sidecar.core.nats.label import UNFINISHED_RESTORE, label_of
from sidecar.core.nats.link import Listener
from sidecar.core.nats.sizes import MIB, describe_size
from sidecar.core.nats.stream import Stream, StreamInfo
from sidecar.features import FEATURES

_FEATURES = {it.feature for it in (JOURNAL, *on_first_use(FEATURES))}
_TRIES = 8
_CLEAN_TRIES = 3
_QUICK_BYTES = 64 * MIB  # a larger stream takes too long to fall between two removals
_RECORD_BYTES = 34  # what NATS counts for a message beyond its subject, headers and body


async def save(session: Session, writer: Writer) -> Manifest:
    streams, taken = session.streams, datetime.now(UTC)
    epoch = await _epoch(session)
    await _hold_removals(session)
    # Each comes before those that it points into. Those that events point into, such as artifacts, come last.
    first = (streams.journal, streams.copies, streams.index, streams.audit, streams.log)
    saved, can_rebuild = [], False
    for stream in (*first, *(it for it in streams.all if it not in first)):
        if stream is streams.journal:
            can_rebuild = await session.patiently(lambda: _can_rebuild(session, epoch))
        if await session.info(stream):
            saved.append(await _save_stream(session, stream, writer))
        elif stream in streams.vital:
            raise Failure(f"NATS has lost the stream {stream.name}. Run `sidecar recover` first.")
        elif stream is streams.journal:
            can_rebuild = False
    if await _epoch(session) != epoch:
        raise Failure("The namespace was recovered amid the backup. Take it again.")
    moment = f"{taken:%Y-%m-%dT%H:%M:%SZ}"
    manifest = Manifest(VERSION, session.namespace.name, moment, "journal" if can_rebuild else "redis", saved)
    writer.finish(manifest)
    return manifest


async def _hold_removals(session: Session) -> None:
    """Answer `Streams.is_being_saved` for as long as this process lives."""

    async def answer(question: Msg) -> None:
        await session.nats.hint(question.reply, b"saving")

    await session.nats.listen(Listener(session.streams.backup_subject, answer))


async def _epoch(session: Session) -> str:
    info = await session.info(session.streams.log)
    if info is None:
        raise Failure(f"NATS has no namespace '{session.namespace.name}'. SIDECAR_NAMESPACE names the one to back up.")
    label = label_of(StreamInfo(as_origin(info.config, 0), info.state))
    if UNFINISHED_RESTORE in label.level.features:
        raise Failure("A restore of this namespace has not finished.")
    if unknown := label.level.features - _FEATURES:
        raise Failure(f"The namespace uses {', '.join(sorted(unknown))}, whose streams this release may miss. Upgrade.")
    return label.epoch


async def _can_rebuild(session: Session, epoch: str) -> bool:
    journal = session.journal
    end = await journal.end(await journal.stream.info())
    return bool(end and end.head.epoch == epoch and await journal.base(end.head.generation))


async def _save_stream(session: Session, stream: Stream, writer: Writer) -> Saved:
    """A removal amid a snapshot leaves messages out, or before NATS 2.15 may end it early, and NATS does not say so."""
    for attempt in range(1, _TRIES + 1):
        before = (await session.patiently(stream.require_info)).state
        saved, frames = await _download(session, stream.name, before.bytes, writer)
        after = (await session.patiently(stream.require_info)).state
        removed = (after.last_seq - before.last_seq) - (after.messages - before.messages)
        is_long_enough = frames.unpacked >= before.bytes - _RECORD_BYTES * before.messages
        is_last_resort = attempt >= _CLEAN_TRIES or before.bytes > _QUICK_BYTES
        # A journal that lacks any message is of no use.
        will_do = not removed or (is_long_enough and is_last_resort and stream is not session.streams.journal)
        if will_do and frames.is_between_frames:
            writer.keep(stream.name)
            note(f"Saved {stream.name}: {counted(saved.state['messages'], 'message')}, {describe_size(before.bytes)}")
            if removed > after.first_seq - before.first_seq:
                note(f"What was removed or replaced in {stream.name} meanwhile may be missing from the backup.")
            return Saved(as_origin(saved.config, after.bytes), saved.state)
        note(f"{stream.name} was trimmed amid its snapshot, which is taken again.")
    raise Failure(f"{stream.name} was trimmed amid each of {_TRIES} snapshots. Try again when it is less busy.")


async def _download(session: Session, name: str, size: int, writer: Writer) -> tuple[Saved, Frames]:
    frames = Frames()
    writer.begin()
    with Progress(f"Saving {name}", size) as progress:

        def write(chunk: bytes) -> None:
            writer.write(chunk)
            frames.feed(chunk)
            progress.show(frames.unpacked)

        return await download(session, name, write), frames
