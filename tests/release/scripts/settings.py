"""Runs `sidecar serve` in each environment of the JSON on standard input, and prints what it said and what it read.

The models are found by their base classes, so it does not matter which module has them.
"""

import json
import sys

import msgspec
from click.testing import CliRunner
from pydantic import SecretStr
from pydantic_settings import BaseSettings

from sidecar.cli import main

# A field that only the model of this table has.
TABLES = {"providers": "poll_share", "policies": "read_spaces"}

loaded = {}
initialize = BaseSettings.__init__


def recording(self, *arguments, **values):
    initialize(self, *arguments, **values)
    loaded.update(self)


def serve(environment):
    loaded.clear()
    result = CliRunner().invoke(main, ["serve"], env=environment, catch_exceptions=False)
    lines = [json.loads(line) if line.startswith("{") else {"message": line} for line in result.output.splitlines()]
    said = [line["message"] for line in lines if line.get("level") not in ("info", "debug")]
    return {"exit code": result.exit_code, "said": said, "values": dict(loaded)}


def subclasses(base):
    return [found for child in base.__subclasses__() for found in (child, *subclasses(child))]


def defaults(known_field):
    model = next(it for it in subclasses(msgspec.Struct) if known_field in it.__struct_fields__)
    return {
        field.encode_name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(model)
    }


def plain(value):
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


BaseSettings.__init__ = recording
starts = {name: serve(environment) for name, environment in json.load(sys.stdin).items()}
print(json.dumps({"starts": starts, "tables": {name: defaults(it) for name, it in TABLES.items()}}, default=plain))
