"""What features provide to each other and to their operations, found by type."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

T = TypeVar("T")

# Several operations share a function, and reading a signature is slow.
signature_of = cache(inspect.signature)


class Services:
    def __init__(self) -> None:
        self._by_type: dict[Any, list[Any]] = defaultdict(list)

    def add(self, *values: object) -> None:
        for value in values:
            for kind in type(value).__mro__:
                self._by_type[kind].append(value)

    def __getitem__(self, kind: type[T]) -> T:
        found: list[T] = self._by_type[kind]
        if len(found) != 1:
            raise LookupError(f"{len(found)} values of {kind} are provided so far, where one is needed")
        return found[0]

    def all(self, kind: type[T]) -> list[T]:
        """In the order of the features. The list goes on growing while later features are built."""
        return self._by_type[kind]

    def arguments_for(self, function: Callable[..., object], besides: Collection[str] = ()) -> dict[str, object]:
        """By the parameters' types: `T` is the one such value, `T | None` may be absent, and `list[T]` is all."""
        parameters = signature_of(function).parameters.values()
        try:
            return {it.name: self._find(it.annotation) for it in parameters if it.name not in besides}
        except LookupError as error:
            raise LookupError(f"{function.__module__}.{function.__qualname__}: {error}") from None

    def call(self, function: Callable[..., T]) -> T:
        return function(**self.arguments_for(function))

    def _find(self, annotation: Any) -> object:
        if get_origin(annotation) is list:
            return self.all(get_args(annotation)[0])
        if get_origin(annotation) is UnionType:
            return next(iter(self.all(get_args(annotation)[0])), None)
        return self[annotation]
