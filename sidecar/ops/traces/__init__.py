"""OpenTelemetry traces. Only `otlp.py` imports that library, and only `switch.py` imports `otlp.py`."""
