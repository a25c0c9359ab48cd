"""A name in the Lua that does not resolve stops the start, and luacheck reads new files."""

import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from sidecar.core.redis.lua_folders import LuaError
from sidecar.features import FEATURES

ROOT = Path(__file__).parents[3]

PYTHON = """
from sidecar.api.feature import Feature, Parts
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.queues.extensions import AckPart

def build() -> Parts:
    return Parts(provides=[{parts}])

{scripts}
FEATURE = Feature("sample", build, format={format})
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def feature_in(folder, files, parts="", scripts="", format=1):
    write(folder / "lua", files)
    write(folder, {"feature.py": PYTHON.format(parts=parts, scripts=scripts, format=format)})
    return runpy.run_path(str(folder / "feature.py"))["FEATURE"]


@pytest.mark.parametrize(
    "files, says",
    [
        ({"a.lua": '\nuse("qeue")'}, "lua/a.lua:2 uses qeue"),
        ({"lib/a.lua": "use 'qeue'"}, "lua/lib/a.lua:1 uses qeue"),
        ({"a.lua": 'tx.hook(\n  "countd", 1)'}, "a.lua:1 fires the hook countd"),
        ({"a.lua": 'tx.ask("adressed", 1)'}, "fires the hook adressed"),
        ({"hooks/admited.lua": ""}, "hooks/admited.lua would never run"),
        ({"hooks.txt": "rang(): it rings", "hooks/rang.lua": ""}, "declares rang, which nothing"),
        ({"hooks.txt": "tick(): again", "a.lua": 'tx.hook("tick")'}, "both define tick"),
        ({"lib/queue.lua": ""}, "both define queue"),
        ({"ack.lua": ""}, "both define ack"),
    ],
)
async def test_a_name_in_the_lua_must_resolve(fleet, tmp_path, files, says):
    with pytest.raises(LuaError, match=says):
        await fleet.start(features=[*FEATURES, feature_in(tmp_path / "sample", files)])


@pytest.mark.parametrize(
    "python, says",
    [
        ({"scripts": 'Script("b", bool)'}, "feature.py declares the script b"),
        ({"scripts": 'Script[int | None]("b", int | None)'}, "feature.py declares the script b"),
        ({"parts": 'AckPart("sample", None, "a", None, {})'}, "sample needs lib/a.lua"),
        ({"format": 3}, "a format in"),
    ],
)
async def test_a_name_in_the_python_must_resolve(fleet, tmp_path, python, says):
    with pytest.raises(LuaError, match=says):
        await fleet.start(features=[*FEATURES, feature_in(tmp_path / "sample", {"a.lua": ""}, **python)])


async def test_nothing_else_may_use_a_module_that_is_left_out_until_first_use(fleet, tmp_path):
    later = feature_in(tmp_path / "later", {"lib/later.lua": "return {}"}, format=2)

    with pytest.raises(LuaError, match="uses later, which is left out"):
        await fleet.start(features=[*FEATURES, later, feature_in(tmp_path / "sample", {"a.lua": 'use("later")'})])


async def test_a_later_formats_lua_must_name_its_commands(fleet, tmp_path):
    later = feature_in(tmp_path / "later", {"a.lua": 'redis.call("GET", "k")\nredis.call(args.command)'}, format=2)

    with pytest.raises(LuaError, match=r"a\.lua:2 must name its Redis command"):
        await fleet.start(features=[*FEATURES, later])


async def test_a_hook_needs_no_file_and_comments_are_not_read(fleet, tmp_path):
    files = {"hooks.txt": "rang(): it rings\r\n", "a.lua": 'tx.hook("rang") -- not use("x")\ntx.refuse("not_found")'}

    sidecar = await fleet.start(
        features=[*FEATURES, feature_in(tmp_path / "sample", files, scripts='Script("a", bool)')]
    )

    assert await sidecar.is_ready()


def test_each_file_that_luacheck_skips_exists():
    assert [path for path in (ROOT / ".ci/lua-exempt.txt").read_text().split() if not (ROOT / path).exists()] == []


@pytest.mark.tools
@pytest.mark.parametrize(
    "path, text, says",
    [
        ("sidecar/new/lua/a.lua", "return tx.key(args.name)\n", None),
        ("sidecar/new/lua/a.lua", "return tx.key(arg_s.name)\n", "undefined variable"),
        ("sidecar/new/lua/lib/a.lua", "return args\n", "undefined variable"),
        ("sidecar/new/lua/a.lua", "total = 1\n", "global variable"),
        ("sidecar/core/lua/tick.lua", "total = 1\n", None),
    ],
)
def test_luacheck_reads_new_files_only(tmp_path, path, text, says):
    write(tmp_path, {path: text, ".ci/lua-exempt.txt": (ROOT / ".ci/lua-exempt.txt").read_text()})
    shutil.copy(ROOT / ".luacheckrc", tmp_path)

    done = subprocess.run(["luacheck", "sidecar"], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, (says or "0") in done.stdout) == (1 if says else 0, True), done.stdout
