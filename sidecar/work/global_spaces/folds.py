"""Works out the keys whose changes came out of order, and shortens long logs. See `lua/lib/global_folds.lua`."""

import asyncio
import time

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts
from sidecar.work.global_spaces.folding import Folding
from sidecar.work.state.models import Step
from sidecar.work.state.writes import steps_of

_TIME_DIGITS = 16
_BRIEF_SECONDS = 0.05


class _Patch(Struct, array_like=True):
    id: str
    patch: str
    expires_at: int | None = None


class _Page(Struct):
    patches: list[_Patch]
    last: str | None = None


class _Fold(Struct):
    token: int
    page: _Page
    id: str = ""
    value: str | None = None
    expires_at: int | None = None
    horizon: int = 0


class _Applied(Struct):
    steps: list[Step]
    expires_at: int | None = None


_BEGIN: Script[_Fold | None] = Script("begin_fold", _Fold | None)
_READ: Script[_Page | None] = Script("read_fold", _Page | None)
_END: Script[list[_Applied] | None] = Script("end_fold", list[_Applied] | None)


async def fold_all(scripts: Scripts, space: str) -> None:
    while fold := await scripts.call(_BEGIN, {"space": space}):
        began = time.monotonic()
        if fold.token:
            await _fold(scripts, {"space": space, "token": fold.token}, fold)
        # While a backlog arrives, a long log is stale again at once. Resting keeps its folds to a third of the time.
        if (took := time.monotonic() - began) > _BRIEF_SECONDS:
            await asyncio.sleep(2 * took)


async def _fold(scripts: Scripts, which: dict[str, object], fold: _Fold) -> None:
    folding = await asyncio.to_thread(Folding, fold.value, fold.expires_at)
    settled: dict[str, int] = {}
    last_id, base, is_contested = fold.id, None, False
    is_settling = int(fold.id[:_TIME_DIGITS] or 0) <= fold.horizon

    def take_base() -> dict[str, object] | None:
        if not settled:
            return None
        return {"id": last_id, "folded": settled, "value": folding.value, "expires_at": folding.expires_at}

    def apply(patches: list[_Patch]) -> None:
        nonlocal last_id, base, is_contested, is_settling
        for it in patches:
            at = int(it.id[:_TIME_DIGITS])
            is_contested |= it.id < fold.id
            if is_settling and at > fold.horizon:
                base, is_settling = take_base(), False
            elif is_settling:
                settled[it.id[_TIME_DIGITS:]], last_id = at, max(last_id, it.id)
            folding.apply(steps_of(it.patch), it.expires_at)

    page: _Page | None = fold.page
    while page:
        await asyncio.to_thread(apply, page.patches)
        if page.last is None:
            result = {"base": take_base() if is_settling else base, "is_contested": is_contested}
            await _end(scripts, which | result, folding)
            return
        page = await scripts.call(_READ, which | {"after": page.last})


async def _end(scripts: Scripts, args: dict[str, object], folding: Folding) -> None:
    caught_up = 0
    while more := await scripts.call(
        _END, args | {"value": folding.value, "expires_at": folding.expires_at, "caught_up": caught_up}
    ):
        caught_up += len(more)
        for it in more:
            folding.apply(it.steps, it.expires_at)
