"""Joins the features' Lua files into the one program that Redis runs.

A feature's `lua/` folder holds:

    NAME.lua        a script: the body of a function of `args`
    lib/NAME.lua    a module, loaded by `use("NAME")`
    hooks/NAME.lua  a function of `...`, called by `tx.hook("NAME", ...)` along with other features' of that name
    hooks.txt       the hooks that the folder fires, one a line: `NAME(parameters): when it runs`
"""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sidecar.core.namespace import FORMATS
from sidecar.core.redis.lua_folders import LuaError, LuaFile, LuaFolder, check_names
from sidecar.core.redis.script_protocol import DECLARED_SCRIPTS

_PACKAGE = Path(__file__).parents[2]
_CORE = _PACKAGE / "core" / "lua"

# For each subfolder, the function that finds its files by name, and their parameters.
_KINDS = {"lib": ("find_module", ""), ".": ("find_script", "args"), "hooks": ("find_hooks", "...")}


class OnFirstUse(NamedTuple):
    """The Lua of a feature that needs more than format 1. It is left out until the namespace uses the feature."""

    feature: str
    lua: Path
    format: int


class Variant:
    def __init__(self, shebang: bytes, body: bytes) -> None:
        self._parts = (shebang, body)  # the variants share the body
        digest = hashlib.sha1(shebang)
        digest.update(body)
        self.sha = digest.hexdigest().encode()

    @property
    def source(self) -> bytes:
        return b"".join(self._parts)


class _Lines:
    def __init__(self) -> None:
        self.text = BytesIO()
        self.count = 1  # the first is the shebang's

    def append(self, lines: str) -> None:
        self.text.write(b"\n" + lines.encode())
        self.count += lines.count("\n") + 1


class Program:
    def __init__(self, folders: Sequence[LuaFolder], features: frozenset[str]) -> None:
        self.features = features
        lines = _Lines()
        self._files: list[tuple[int, str]] = []
        runtime = {file.name: file for file in folders[0].files["runtime"]}
        self._include(lines, runtime["tx"])
        self._include(lines, runtime["confirm"])
        for kind in _KINDS:
            self._add_finder(lines, kind, folders)
        self._include(lines, runtime["dispatch"])
        body = lines.text.getvalue()
        # Redis refuses the first as a whole when it is out of memory; the second lets the backlog drain then.
        self.usual = Variant(b"#!lua", body)
        self.when_full = Variant(b"#!lua flags=allow-oom", body)

    def _add_finder(self, lines: _Lines, kind: str, folders: Sequence[LuaFolder]) -> None:
        finder, parameters = _KINDS[kind]
        by_name: dict[str, list[LuaFile]] = defaultdict(list)
        for file in (file for folder in folders for file in folder.files[kind]):
            by_name[file.name].append(file)
        # Redis runs the whole program for each batch. A table of functions would be built every time; this way, only
        # those that the batch uses are. A name is compared only with those of its length.
        lines.append(f"{finder} = function(name) local _length = #name")
        for length, names in groupby(sorted(by_name, key=len), len):
            lines.append(f"if _length == {length} then")
            for name in names:
                lines.append(f'if name == "{name}" then return {{')
                for file in by_name[name]:
                    lines.append(f"function({parameters})")
                    self._include(lines, file)
                    lines.append("end,")
                lines.append("} end")
            lines.append("end")
        lines.append("return {} end")

    def _include(self, lines: _Lines, file: LuaFile) -> None:
        self._files.append((lines.count, file.label))
        lines.append(file.text.removesuffix("\n"))

    def locate(self, message: str) -> str:
        """Put file names into a Lua error in place of the joined program's line numbers."""

        def origin(match: re.Match[str]) -> str:
            offset, name = self._files[bisect_right(self._files, (int(match[1]), "")) - 1]
            return f"{name}:{int(match[1]) - offset}"

        return re.sub(r"@?user_script:(\d+)", origin, message)


class LuaLibrary:
    """All of a sidecar's Lua. A name that does not resolve is a `LuaError` here, and not when a call first needs it."""

    def __init__(self, paths: Sequence[Path], on_first_use: Sequence[OnFirstUse]) -> None:
        """Hooks of one name run in the order of `paths`, which include those of `on_first_use`."""
        for name, _, needed in on_first_use:
            if needed not in FORMATS[1:] or name.split() != [name]:
                raise LuaError(f"the feature {name!r} must have one word as its name, and a format in {FORMATS}")
        self.on_first_use = {it.feature: it for it in on_first_use}
        self._folders = [
            LuaFolder(path, next((it.feature for it in on_first_use if path.is_relative_to(it.lua)), None))
            for path in (_CORE, *paths)
        ]
        check_names(self._folders)
        self._check_declared_scripts()
        # The Redis commands that every namespace needs, and those that each feature of `on_first_use` adds.
        self.commands = sorted(self._commands_of(None))
        self.extra_commands = {
            feature: sorted(self._commands_of(feature).difference(self.commands)) for feature in self.on_first_use
        }

    def _commands_of(self, feature: str | None) -> set[str]:
        return set().union(*(folder.commands for folder in self._folders if folder.feature == feature))

    def join(self, features: frozenset[str] = frozenset()) -> Program:
        return Program([it for it in self._folders if not it.feature or it.feature in features], features)

    def check_module(self, name: str, user: str) -> str | None:
        """For a module that only Python names. Returns its feature, if that is one of `on_first_use`."""
        for folder in self._folders:
            if name in folder.names("lib"):
                return folder.feature
        raise LuaError(f"{user} needs lib/{name}.lua, which no lua/ folder has")

    def _check_declared_scripts(self) -> None:
        known = set().union(*(folder.names(".") for folder in self._folders))
        # A process may have imported features that this sidecar was not given.
        packages = (_PACKAGE, *(folder.path.parent for folder in self._folders if folder.path.name == "lua"))
        for name, declared_in in DECLARED_SCRIPTS:
            if name in known or (Path(declared_in).parent / "lua" / f"{name}.lua").exists():
                continue
            if any(map(Path(declared_in).is_relative_to, packages)):
                raise LuaError(f"{declared_in} declares the script {name}, but no lua/ folder has {name}.lua")
