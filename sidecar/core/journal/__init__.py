"""The journal: every write to Redis, kept in JetStream, so that Redis can be rebuilt from it."""

from pathlib import Path

from sidecar.core.redis.lua_library import OnFirstUse

JOURNAL = OnFirstUse("journal", Path(__file__).parent / "lua", format=2)
