"""Joins the features' Lua files into the one program that Redis runs.

A feature's `lua/` folder holds:

    NAME.lua        a script: the body of a function of `args`
    lib/NAME.lua    a module, loaded by `use("NAME")`
    hooks/NAME.lua  a function of `...`, called by `tx.hook("NAME", ...)` along with other features' of that name
"""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

_RUNTIME = Path(__file__).parents[1] / "lua" / "runtime"

# For each subfolder, the function that finds its files by name, and their parameters.
_KINDS = {"lib": ("find_module", ""), ".": ("find_script", "args"), "hooks": ("find_hooks", "...")}


class Program:
    def __init__(self, source: str) -> None:
        self.source = source.encode()
        self.sha = hashlib.sha1(self.source).hexdigest().encode()


class LuaLibrary:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._lines = [""]  # the first is the shebang's
        self._files: list[tuple[int, str]] = []
        self._include(_RUNTIME / "tx.lua")
        self._include(_RUNTIME / "confirm.lua")
        for kind, (finder, parameters) in _KINDS.items():
            by_name: dict[str, list[Path]] = defaultdict(list)
            for path in (path for folder in folders for path in sorted((folder / kind).glob("*.lua"))):
                by_name[path.stem].append(path)
            self._add_finder(finder, parameters, by_name, may_share_names=kind == "hooks")
        self._include(_RUNTIME / "dispatch.lua")
        body = "\n".join(self._lines)
        self.commands = sorted(set(re.findall(r'redis\.call\(\s*"([A-Z]+)"', body)))
        # Redis refuses the first as a whole when it is out of memory; the second lets the backlog drain then.
        self.usual = Program("#!lua" + body)
        self.when_full = Program("#!lua flags=allow-oom" + body)

    def _add_finder(self, finder: str, parameters: str, by_name: dict[str, list[Path]], may_share_names: bool) -> None:
        # Redis runs the whole program for each batch. A table of functions would be built every time; this way, only
        # those that the batch uses are.
        self._lines.append(f"{finder} = function(name)")
        for name, paths in by_name.items():
            if len(paths) > 1 and not may_share_names:
                raise ValueError(f"two features define {name}.lua")
            self._lines.append(f'if name == "{name}" then return {{')
            for path in paths:
                self._lines.append(f"function({parameters})")
                self._include(path)
                self._lines.append("end,")
            self._lines.append("} end")
        self._lines.append("return {} end")

    def _include(self, path: Path) -> None:
        self._files.append((len(self._lines), path.name))
        self._lines += path.read_text(encoding="utf-8").splitlines()

    def locate(self, message: str) -> str:
        """Put file names into a Lua error in place of the joined program's line numbers."""

        def origin(match: re.Match[str]) -> str:
            offset, name = self._files[bisect_right(self._files, (int(match[1]), "")) - 1]
            return f"{name}:{int(match[1]) - offset}"

        return re.sub(r"@?user_script:(\d+)", origin, message)
