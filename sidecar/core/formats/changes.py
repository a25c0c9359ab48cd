"""Changes to a model's values, as a PATCH gives them: tables merge, and null selects a default."""

from typing import Any, cast

import msgspec

from sidecar.core.formats.models import Model, bare, members


def changes_to(model: type[Model]) -> type[Model]:
    """The model with no field required and no default, so that a generated client sends only what it is given."""
    fields: list[tuple[str, Any, None]] = []
    for name, kind in (members(model, []) or {}).items():
        is_model = isinstance(bare(kind), type) and issubclass(bare(kind), Model)
        fields.append((name, (changes_to(bare(kind)) if is_model else kind) | None, None))
    made = msgspec.defstruct(f"{model.__name__}Changes", fields, bases=(Model,), kw_only=True, module=model.__module__)
    return cast("type[Model]", made)


def merged(values: Any, changes: Any) -> Any:
    """The nulls stay, for `decode` to replace with defaults."""
    if isinstance(values, dict) and isinstance(changes, dict):
        return values | {name: merged(values.get(name), change) for name, change in changes.items()}
    return changes
