"""Claiming a side effect, and reporting how it went."""

from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.formats.documents import check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.core.waiting.lines import Answer, Contest
from sidecar.work.once.models import Claim, Done, OnceState, OpenState


class _Page(Struct):
    views: list[OnceState]
    last: str | None = None


_CONTEST = Contest(Script("claim_once", dict[str, Any], grows=True), Script("abandon_once", bool))
_FINISH = Script("finish_once", dict[str, Any])
_RELEASE = Script("release_once", bool)
_SHOW = Script("show_once", OnceState)
_LIST = Script("list_once", _Page)


class OnceService:
    def __init__(self, kernel: Kernel) -> None:
        self._gate = kernel.gate
        self._scripts = kernel.scripts
        self._lines = kernel.lines

    async def claim(self, key: str, claim: Claim, receipt: str | None) -> Answer:
        args = {
            "ttl_ms": milliseconds(claim.ttl),
            "keep_ms": milliseconds(claim.keep),
            "retry": claim.retry,
            "delivery": claim.delivery and str(claim.delivery),
        }
        return _unless_refused((await self._lines.until(_CONTEST, key, args, claim.wait, receipt)).answer)

    async def abandon(self, key: str, token: str, receipt: str | None) -> None:
        await self._lines.abandon(_CONTEST, key, token, receipt)

    async def finish(self, key: str, done: Done, receipt: str | None) -> Answer:
        check_size(len(done.result), "'result'")
        await self._gate.require_redis()
        args = {"name": key, "token": str(done.token), "result": bytes(done.result).decode()}
        return _unless_refused(await self._scripts.call(_FINISH, args, receipt))

    async def release(self, key: str, token: str, receipt: str | None) -> bool:
        return await self._scripts.call(_RELEASE, {"name": key, "token": token}, receipt)

    async def show(self, key: str) -> OnceState:
        state = await self._scripts.call(_SHOW, {"name": key, "with_result": True})
        if state.state == "absent":
            raise state.refusal()
        return state

    async def page(self, state: OpenState | None, after: str, limit: int) -> tuple[list[OnceState], str | None]:
        page = await self._scripts.call(_LIST, {"state": state, "after": after, "limit": limit})
        return page.views, page.last

    async def on_timer(self, key: str) -> None:
        await self._scripts.call(_SHOW, {"name": key})


def _unless_refused(answer: Answer) -> Answer:
    if "refused" in answer:
        raise msgspec.convert(answer["refused"], OnceState).refusal()
    return answer
