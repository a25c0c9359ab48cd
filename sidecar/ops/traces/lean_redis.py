"""Imports redis-py as if OpenTelemetry were not installed.

It would load that SDK for metrics of its own, which are never used here, and so the extra would cost start-up time and
memory even with traces off.
"""

import importlib
import sys

if "opentelemetry" not in sys.modules:
    sys.modules["opentelemetry"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("redis.asyncio")
    finally:
        del sys.modules["opentelemetry"]
