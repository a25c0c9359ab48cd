"""Reads the file and the environment into settings. The environment wins."""

import json
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_origin

from msgspec import Raw
from pydantic import ValidationError

from sidecar.core.errors import SettingsError
from sidecar.core.formats.models import Model, bare, members
from sidecar.core.formats.names import nearest, unknown
from sidecar.core.formats.paths import cannot_read
from sidecar.core.settings.model import SECRETS, Settings, split_list

_PREFIX = "SIDECAR_"
# Variables that are not settings. `url` tells the command line's clients where the sidecar is.
_OTHER_VARIABLES = ("config", "url", "delivery")

Values = dict[str, Any]
Tables = Mapping[str, type[Model]]


def load_settings(environ: Mapping[str, str], tables: Tables, warn: Callable[[str], None]) -> Settings:
    """`tables` gives the model of each table of declarations, such as `subscriptions`."""
    known = (*Settings.model_fields, *sorted(tables), *(f"{secret}_file" for secret in SECRETS))
    variables = {
        name.removeprefix(_PREFIX): value.strip()
        for name, value in sorted(environ.items())
        # Empty means unset, except where that would hide a secret that failed to arrive.
        if name.startswith(_PREFIX)
        and (value.strip() or name.upper().endswith(("__WEBHOOK_SECRET", "__SECRET", "__TOKEN")))
    }
    path = variables.get("CONFIG")
    files: dict[str, str] = {}
    from_file = _read_secrets(_read_file(path, known), files) if path else {}
    from_environment: Values = {}
    for name, value in variables.items():
        setting, *steps = name.lower().split("__")
        if setting in tables:
            _declare(from_file.setdefault(setting, {}), tables[setting], name, value, warn)
        elif setting in known and not steps:
            from_environment[setting] = value
        elif name.lower() not in _OTHER_VARIABLES:
            warn(_unknown_variable(name, "", setting, known + _OTHER_VARIABLES))
    values: Values = {table: {} for table in sorted(tables)} | from_file | _read_secrets(from_environment, files)
    settings = _checked(values, {setting: path for setting in from_file if path and setting not in from_environment})
    settings._secret_files = files
    settings.otel.update(
        {name: text.strip() for name, text in environ.items() if name.startswith("OTEL_") and text.strip()}
    )
    return settings


def secret_files(settings: Settings) -> list[Path]:
    return [Path(path).expanduser() for path in settings._secret_files.values()]


def with_current_secrets(settings: Settings) -> Settings:
    """A copy, with what the secrets' files have now."""
    fresh = _checked(_read_secrets({f"{name}_file": path for name, path in settings._secret_files.items()}, {}), {})
    return settings.model_copy(update={name: getattr(fresh, name) for name in settings._secret_files})


def _checked(values: Values, origins: Mapping[str, str]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        setting = str(first["loc"][0])
        origin = f" ('{setting}' in {origins[setting]})" if setting in origins else ""
        problem = first["msg"].removeprefix("Value error, ")
        raise SettingsError(f"{_PREFIX}{setting.upper()}{origin}: {problem}") from None


def _read_text(path: str, setting: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{setting}: {cannot_read(path, error)}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{setting}: {path} is not UTF-8 text; save it as UTF-8") from None


def _read_file(path: str, known: tuple[str, ...]) -> Values:
    try:
        values = tomllib.loads(_read_text(path, "SIDECAR_CONFIG"))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"SIDECAR_CONFIG: {path} is not valid TOML: {error}") from None
    for name in values:
        if name not in known:
            raise SettingsError(f"SIDECAR_CONFIG: {path}: {unknown('setting', name, known)}")
    return {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}


def _read_secrets(values: Values, files: dict[str, str]) -> Values:
    """Notes in `files` which came from one."""
    for secret in SECRETS:
        setting = f"{_PREFIX}{secret.upper()}"
        if (path := values.pop(f"{secret}_file", None)) is not None:
            if secret in values:
                raise SettingsError(f"{setting} and {setting}_FILE are both set; keep one")
            values[secret] = _read_text(str(path), f"{setting}_FILE").strip()
            files[secret] = str(path)
        elif secret in values:
            files.pop(secret, None)
    return values


def _declare(table: Values, model: type[Model], variable: str, value: str, warn: Callable[[str], None]) -> None:
    """Apply TABLE (JSON), TABLE__NAME (JSON) or TABLE__NAME__FIELD[__FIELD] to a table of declarations."""
    _, *steps = variable.lower().split("__")
    kind: Any = model
    for position, step in enumerate(steps[1:], start=2):
        known = members(kind, [step]) or {}
        if step not in known:
            warn(_unknown_variable(variable, "__".join(variable.split("__")[:position]) + "__", step, tuple(known)))
            return
        kind = known[step]
    parsed: object = value
    if get_origin(bare(kind)) is list:
        parsed = _json(variable, value) if value.startswith("[") else split_list(value)
    elif bare(kind) is Raw or getattr(bare(kind), "is_json", False) or members(kind, []) is not None:
        parsed = _json(variable, value)
    if steps and isinstance(table, dict):
        # A variable's name has no lower case, so it reaches a declaration of the file in any case.
        steps[0] = next((name for name in table if name.lower() == steps[0]), steps[0])
    for step in reversed(steps):
        parsed = {step: parsed}
    if not (isinstance(table, dict) and isinstance(parsed, dict)):
        raise SettingsError(f"{_PREFIX}{variable}: must be a table of declarations by name")
    _merge(table, parsed)


def _json(variable: str, value: str) -> object:
    try:
        return json.loads(value)
    except ValueError as error:
        raise SettingsError(
            f"{_PREFIX}{variable}: must be JSON ({error}), or be set field by field as {_PREFIX}{variable}__..."
        ) from None


def _merge(into: Values, changes: Values) -> None:
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(into.get(name), dict):
            _merge(into[name], value)
        else:
            into[name] = value


def _unknown_variable(variable: str, stem: str, step: str, known: tuple[str, ...]) -> str:
    ignoring = f"Ignoring the unknown variable {_PREFIX}{variable}"
    # With nothing known beneath `stem`, the variable only goes on for too long.
    if (near := nearest(step, known)) or not known:
        return f"{ignoring}; the nearest known one is {_PREFIX}{(stem + (near or '')).upper().removesuffix('__')}."
    return f"{ignoring}; docs/reference/settings.md has those that there are."
