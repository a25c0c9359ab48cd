"""Runs scripts in the product's own program without a sidecar, so that the journal records what they write."""

import secrets
from functools import cache
from pathlib import Path

import msgspec
from redis.exceptions import NoScriptError

from sidecar.api.assembly import lua_folders, on_first_use
from sidecar.core.journal import JOURNAL
from sidecar.core.namespace import FORMATS
from sidecar.core.redis.lua_library import LuaLibrary
from sidecar.core.redis.script_protocol import Batch, Call, JournalRequest, Reply
from sidecar.features import FEATURES
from sidecar.ops.clock.feature import CLOCK

_LUA = Path(__file__).parent / "lua"


class LuaFailed(AssertionError):
    pass


@cache
def _program(toy):
    own = [JOURNAL._replace(lua=folder) for folder in (_LUA, toy) if folder]
    folders = [JOURNAL.lua, *lua_folders((*FEATURES, CLOCK), ()), *(it.lua for it in own)]
    return LuaLibrary(folders, [*own, JOURNAL, *on_first_use(FEATURES)]).join(frozenset([JOURNAL.feature]))


class Scripts:
    """For the keys with this prefix, whether or not they have a journal. `toy` is a folder with more Lua."""

    def __init__(self, redis, prefix, toy=None):
        self.redis = redis
        self.prefix = prefix
        self._program = _program(toy)

    async def call(self, script, args=None, *, unjournalled=False):
        """The script's result. Its record stays in the tail, for the next sidecar that appends."""
        return msgspec.msgpack.decode(await self.raw(script, args, unjournalled=unjournalled))

    async def raw(self, script, args=None, *, unjournalled=False):
        (result,) = (await self.batch([(script, args)], unjournalled=unjournalled)).results
        assert result.ran, f"{script} was refused: {result}"
        return result.value

    async def batch(self, calls, *, unjournalled=False, most_bytes=2**18, can_append=False, **about_journal):
        encode, program = msgspec.msgpack.encode, self._program.when_full
        calls = [Call(name, msgspec.Raw(encode(args)), ungated=True, unjournalled=unjournalled) for name, args in calls]
        journal = JournalRequest(secrets.token_hex(8), 0, most_bytes, can_append, **about_journal)
        request = Batch("test", "test", FORMATS[-1], calls, 0, cannot_switch=True, journal=journal)
        arguments = (1, f"{self.prefix}meta", encode(request))
        try:
            answer = await self.redis.evalsha(program.sha, *arguments)
        except NoScriptError:
            answer = await self.redis.eval(program.source, *arguments)
        reply = msgspec.msgpack.decode(answer, type=Reply)
        if reply.failures:
            raise LuaFailed(self._program.locate(reply.failures[0].error))
        return reply
