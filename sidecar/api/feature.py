"""What a feature says about itself. `sidecar/features.py` lists the features."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sidecar.api.operation import Operations
from sidecar.api.policy.rights import Duty, Right
from sidecar.core.declarations import Applier
from sidecar.core.formats.models import Model
from sidecar.core.tasks.ticker import Tick
from sidecar.core.tasks.timers import Handler


@dataclass(frozen=True)
class Parts:
    """A feature in one sidecar: the objects that it has built, and when each is to be called."""

    # Services, and extensions such as ack parts. Operations and later features get them by type; see `Services`.
    # None stands for what is switched off.
    provides: Sequence[object] = ()
    timers: Mapping[str, Handler] = field(default_factory=dict)
    ticks: Sequence[Callable[[Tick], Coroutine[Any, Any, object]]] = ()
    # Each runs for as long as the process does.
    loops: Sequence[Callable[[], Coroutine[Any, Any, object]]] = ()
    # What puts the entries of the feature's `tables` into the namespace.
    declares: Mapping[str, Applier] = field(default_factory=dict)
    # Called once all features are built, for what depends on the extensions that later ones provide.
    link: Callable[[], None] | None = None
    # The steps of a shutdown: wait for what is under way, end what is still open, then do the last writes.
    drain: Callable[[], Awaitable[object]] | None = None
    stop: Callable[[], None] | None = None
    finish: Callable[[], Awaitable[object]] | None = None


@dataclass(frozen=True)
class Feature:
    name: str
    # Its parameters are filled by type: the kernel, the settings, and what earlier features provide.
    build: Callable[..., Parts]
    operations: Sequence[Operations] = ()
    # What it adds to the policy.
    rights: Sequence[Right | Duty] = ()
    # Its tables in the settings, with the model that each entry must fit.
    tables: Mapping[str, type[Model]] = field(default_factory=dict)
    # Goes before its models' names in the OpenAPI document, where a `Release` would meet another feature's.
    model_prefix: str = ""
    # The format that its data needs. Above 1, its Lua is left out until its first operation, ack part or declaration
    # moves the namespace there. Until `kernel.formats.is_in_use`, its ticks, loops and other extensions call no script.
    format: int = 1

    @property
    def folder(self) -> Path:
        """Where `build` is defined. The feature's Lua is in `lua/` there."""
        return Path(inspect.getfile(self.build)).parent
