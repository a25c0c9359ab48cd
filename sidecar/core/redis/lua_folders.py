"""Reads the features' `lua/` folders, and checks that every name in them resolves."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_COMMAND = re.compile(r'redis\.call\(\s*"([A-Z]+)"')
# The look-behind follows the word, so that the search can skip to that word.
_USE = re.compile(r"""use(?<![\w.:]use)\s*\(?\s*["'](\w+)["']""")
_FIRE = re.compile(r"""tx\.(?:hook|ask)\s*\(\s*["'](\w+)["']""")
_COMPUTED_COMMAND = re.compile(r'(redis\.p?call\((?!\s*"[A-Z]+"))')
# Indentation and lines of comment, which every sidecar would otherwise hold twice. The lines keep their numbers.
_UNNEEDED = re.compile(r"^(?: *--.*| +)", re.MULTILINE)
_DECLARATION = re.compile(r"^(\w+)\(", re.MULTILINE)


class LuaError(Exception):
    """The features' Lua does not fit together, which is a fault in the code and not in any setting."""


class LuaFile(NamedTuple):
    name: str
    label: str  # for errors, such as "queues/lua/lib/queue.lua"
    text: str

    def mentions(self, pattern: re.Pattern[str]) -> Iterator[tuple[str, int]]:
        """The names that the pattern finds outside comments, with their offsets."""
        for match in pattern.finditer(self.text):
            if "--" not in self.text[self.text.rfind("\n", 0, match.start()) + 1 : match.start()]:
                yield match[1], match.start()

    def fault(self, offset: int, says: str) -> LuaError:
        line = self.text.count("\n", 0, offset) + 1
        return LuaError(f"{self.label}:{line} {says}")


class LuaFolder:
    def __init__(self, path: Path, feature: str | None) -> None:
        self.path = path
        self.feature = feature  # if the folder is left out until that is used
        self.files = {kind: self._read(kind) for kind in ("runtime", "lib", ".", "hooks")}
        self.commands: set[str] = {command for file in self for command in _COMMAND.findall(file.text)}
        listing = path / "hooks.txt"
        self.declared_hooks: list[str] = _DECLARATION.findall(listing.read_text("utf-8")) if listing.exists() else []

    def _read(self, kind: str) -> list[LuaFile]:
        prefix = "/".join((self.path / kind).parts[len(self.path.parts) - 2 :])
        paths = sorted((self.path / kind).glob("*.lua"))
        return [LuaFile(it.stem, f"{prefix}/{it.name}", _UNNEEDED.sub("", it.read_text("utf-8"))) for it in paths]

    def __iter__(self) -> Iterator[LuaFile]:
        return (file for files in self.files.values() for file in files)

    def names(self, kind: str) -> set[str]:
        return {file.name for file in self.files[kind]}


def check_names(folders: Sequence[LuaFolder]) -> None:
    for kind in ("lib", "."):
        _check_unique([(file.name, file.label) for folder in folders for file in folder.files[kind]])
    _check_modules(folders)
    _check_hooks(folders)
    for file in (file for folder in folders if folder.feature for file in folder):
        for _, offset in file.mentions(_COMPUTED_COMMAND):
            raise file.fault(offset, "must name its Redis command, so that the right to it can be checked first")


def _check_unique(definitions: list[tuple[str, str]]) -> None:
    places: dict[str, str] = {}
    for name, place in definitions:
        if name in places:
            raise LuaError(f"{places[name]} and {place} both define {name}")
        places[name] = place


def _check_modules(folders: Sequence[LuaFolder]) -> None:
    modules = {name: folder.feature for folder in folders for name in folder.names("lib")}
    for folder in folders:
        for file in folder:
            for name, offset in file.mentions(_USE):
                if name not in modules:
                    raise file.fault(offset, f"uses {name}, but no lua/ folder has lib/{name}.lua")
                if modules[name] not in (None, folder.feature):
                    raise file.fault(offset, f"uses {name}, which is left out until {modules[name]} is in use")


def _check_hooks(folders: Sequence[LuaFolder]) -> None:
    """A hook may have no file, as when metrics are off. So both its callers and its files are held to `hooks.txt`."""
    declarations = [(name, f"{folder.path}/hooks.txt") for folder in folders for name in folder.declared_hooks]
    _check_unique(declarations)
    declared = dict(declarations)
    for folder in folders:
        unfired = set(folder.declared_hooks)
        for file in folder:
            for name, offset in file.mentions(_FIRE):
                if name not in declared:
                    raise file.fault(offset, f"fires the hook {name}, which no hooks.txt declares")
                unfired.discard(name)
        if unfired:
            raise LuaError(f"{folder.path}/hooks.txt declares {min(unfired)}, which nothing in that folder fires")
        for file in folder.files["hooks"]:
            if file.name not in declared:
                raise LuaError(f"{file.label} would never run: no hooks.txt declares {file.name}")
