"""Imports the modules that its arguments name and nothing else, then answers one order."""

import sys

if __name__ == "__main__":
    if "opentelemetry" not in sys.argv:
        sys.modules["opentelemetry"] = None  # type: ignore[assignment]  # redis-py would load it; `serve` prevents that
    for name in sys.argv[1:]:
        __import__(name)
    print("true", flush=True)
    sys.stdin.read()
