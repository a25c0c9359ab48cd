"""Joins the features' Lua files into the one program that Redis runs.

A feature's `lua/` folder holds:

    NAME.lua        a script: the body of a function of `args`
    lib/NAME.lua    a module, loaded by `use("NAME")`
    hooks/NAME.lua  a function of `...`, called by `tx.hook("NAME", ...)` along with other features' of that name
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path

_RUNTIME = Path(__file__).parent / "lua" / "runtime"

_WRAPPERS = {
    "lib": 'modules["{name}"] = function()',
    ".": 'scripts["{name}"] = function(args)',
    "hooks": 'hooks[#hooks + 1] = "{name}"; hooks[#hooks + 1] = function(...)',
}


class Program:
    def __init__(self, source: str) -> None:
        self.source = source.encode()
        self.sha = hashlib.sha1(self.source).hexdigest().encode()


class LuaLibrary:
    def __init__(self, folders: Iterable[Path]) -> None:
        self._lines = [""]  # the first is the shebang's
        self._files: list[tuple[int, str]] = []
        self._include(_RUNTIME / "tx.lua")
        defined: set[tuple[str, str]] = set()
        for folder in folders:
            for kind, opening in _WRAPPERS.items():
                for path in sorted((folder / kind).glob("*.lua")):
                    if kind != "hooks" and (kind, path.stem) in defined:
                        raise ValueError(f"two features define {path.name}")
                    defined.add((kind, path.stem))
                    self._lines.append(opening.format(name=path.stem))
                    self._include(path)
                    self._lines.append("end")
        self._include(_RUNTIME / "dispatch.lua")
        body = "\n".join(self._lines)
        # Redis refuses the first as a whole when it is out of memory; the second lets the backlog drain then.
        self.usual = Program("#!lua" + body)
        self.when_full = Program("#!lua flags=allow-oom" + body)

    def _include(self, path: Path) -> None:
        self._files.append((len(self._lines), path.name))
        self._lines += path.read_text(encoding="utf-8").splitlines()

    def locate(self, message: str) -> str:
        """Put file names into a Lua error in place of the joined program's line numbers."""

        def origin(match: re.Match[str]) -> str:
            offset, name = self._files[bisect_right(self._files, (int(match[1]), "")) - 1]
            return f"{name}:{int(match[1]) - offset}"

        return re.sub(r"@?user_script:(\d+)", origin, message)
