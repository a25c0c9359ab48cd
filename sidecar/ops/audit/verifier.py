"""Checks the chain one block at a time, remembering only the last."""

from sidecar.core.nats.stream import Message
from sidecar.ops.audit.blocks import Block, ChainHead, Header
from sidecar.ops.audit.models import Kind, Problem, Verdict

_MOST_PROBLEMS = 100


class Verifier:
    def __init__(self, anchor: ChainHead, expired_id: float, earlier_head: str | None) -> None:
        """`anchor` is the head that Redis has. Retention may have removed blocks whose ids are up to `expired_id`."""
        self._anchor = anchor
        self._expired_id = expired_id
        self._earlier_head = earlier_head
        self._unseen = {anchor.hash, earlier_head} - {None, ChainHead().hash}
        self._verdict = Verdict()
        self._last: ChainHead | None = None
        self._stray: ChainHead | None = None  # the latest block, if it repeated earlier records
        self._corrupt_at = 0  # the latest such block since `_last`

    def add(self, position: int, message: Message | None) -> None:
        if message is None:
            return  # the next block, or the anchor, shows what is missing
        block = Block.from_message(message)
        if block is None:
            self._report("corrupt", position, f"Block {position} cannot be read, or has lost or gained lines.")
            self._corrupt_at = position
            return
        head, header = block.head_at(position), block.header
        if self._stray and header.previous == self._stray.hash:
            self._last = self._stray  # the chain goes on from there, and one report is enough
        self._unseen.discard(head.hash)
        self._verdict.blocks += 1
        self._verdict.records += header.count
        if self._last is None:
            self._check_start(position, header)
        elif header.first_seq <= self._last.last_seq:
            self._report("inserted", position, f"Block {position} repeats seq {header.first_seq}.")
            self._stray = head
            return
        else:
            self._check_link(self._last, position, header)
        self._last, self._stray, self._corrupt_at = head, None, 0

    def _check_start(self, position: int, header: Header) -> None:
        self._verdict.first_seq = header.first_seq
        self._unseen.discard(header.previous)
        if header.previous_id > self._expired_id and not self._corrupt_at:
            detail = f"Records up to {header.first_seq - 1}, before block {position}, are gone before their time."
            self._report("missing", position - 1 or None, detail)

    def _check_link(self, last: ChainHead, position: int, header: Header) -> None:
        if header.first_seq > last.last_seq + 1:
            if self._corrupt_at != position - 1:
                span = f"{last.last_seq + 1} to {header.first_seq - 1}"
                self._report("missing", last.position + 1, f"Records {span} are missing after block {last.position}.")
        elif header.previous != last.hash:
            self._report_edit(last, f"block {position}")

    def finish(self) -> Verdict:
        verdict, anchor, last = self._verdict, self._anchor, self._last
        if last:
            verdict.head, verdict.last_seq = last.hash, last.last_seq
        if anchor.hash in self._unseen:
            self._check_anchor(anchor, last)
        if self._earlier_head in self._unseen:
            detail = f"No block has the hash {self._earlier_head}: the trail was rewritten, or that block has expired."
            self._report("unknown_head", None, detail)
        return verdict

    def _check_anchor(self, anchor: ChainHead, last: ChainHead | None) -> None:
        if last is None or anchor.last_seq < (self._verdict.first_seq or 0):
            if anchor.last_id > self._expired_id and self._verdict.ok:
                self._report("missing", anchor.position, f"Records up to {anchor.last_seq} are gone before their time.")
        elif last.last_seq < anchor.last_seq:
            if not self._corrupt_at:
                span = f"{last.last_seq + 1} to {anchor.last_seq}"
                detail = f"Records {span} are missing after block {last.position}, at the trail's end."
                self._report("missing", last.position + 1, detail)
        elif all(problem.block != anchor.position for problem in self._verdict.problems):
            self._report_edit(anchor, "Redis")

    def _report_edit(self, block: ChainHead, witness: str) -> None:
        detail = (
            f"Block {block.position}, which ends at seq {block.last_seq}, lacks the hash that {witness} has for it."
        )
        self._report("edited", block.position, detail)

    def _report(self, kind: Kind, block: int | None, detail: str) -> None:
        self._verdict.ok = False
        if len(self._verdict.problems) < _MOST_PROBLEMS:
            self._verdict.problems.append(Problem(kind, block, detail))
        else:
            self._verdict.more_problems += 1
