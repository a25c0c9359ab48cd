"""Structured logs: one JSON object a line, or one readable line on a terminal.

Callers' text goes into `extra` fields, never into the message, so both formats can escape it.
"""

import logging
import sys
import time

import orjson

from sidecar.core.formats.times import format_time

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "taskName"}


def configure_logging(level: str, style: str, **constant_fields: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    readable = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_Readable() if readable else _Json(constant_fields))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _BUILT_IN}


class _Json(logging.Formatter):
    def __init__(self, constant_fields: dict[str, str]) -> None:
        super().__init__()
        self._constant_fields = constant_fields

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **self._constant_fields,
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps({name: _encodable(value) for name, value in line.items()}).decode()


def _encodable(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return str(value).encode(errors="backslashreplace").decode()


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        clock = time.strftime("%H:%M:%S", time.localtime(record.created))
        fields = "".join(f" {name}={value!r}" for name, value in _fields(record).items())
        line = f"{clock} {record.levelname.lower():<7} {record.getMessage()}{fields}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line
