"""The OTEL_* variables that the sidecar reads itself. The SDK reads headers, TLS, timeouts and the resource."""

import logging
import math
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from sidecar.core.tracing.tracer import Sampling

log = logging.getLogger(__name__)

_PROTOCOL = "http/protobuf"
_USUAL_ENDPOINT = "http://localhost:4318"
_USUAL_SAMPLER = "parentbased_always_on"


class Unsupported(Exception):
    """Traces were asked for in a way that cannot be served. One line that names the variable."""


class Batching(NamedTuple):
    delay: float
    batch_size: int
    queue_size: int


class Config(NamedTuple):
    endpoint: str
    sampling: Sampling
    batching: Batching


def read_config(variables: Mapping[str, str]) -> Config | None:
    """None if traces are off."""
    exporters = {name.strip() for name in variables.get("OTEL_TRACES_EXPORTER", "").lower().split(",")} - {""}
    if variables.get("OTEL_SDK_DISABLED", "").lower() == "true" or "none" in exporters:
        return None
    if exporters and "otlp" not in exporters:
        raise Unsupported("OTEL_TRACES_EXPORTER must be 'otlp' or 'none'.")
    source = _in_force(variables, "ENDPOINT")
    if not (exporters or source in variables):
        return None
    protocol = _in_force(variables, "PROTOCOL")
    if variables.get(protocol, _PROTOCOL).lower() != _PROTOCOL:
        raise Unsupported(f"{protocol} must be '{_PROTOCOL}', which collectors usually take on port 4318.")
    endpoint = variables.get(source, _USUAL_ENDPOINT)
    if not _is_http_url(endpoint):
        raise Unsupported(f"{source} must be a URL such as {_USUAL_ENDPOINT}.")
    if "TRACES" not in source:
        endpoint = f"{endpoint.rstrip('/')}/v1/traces"
    return Config(endpoint, _sampling(variables), _batching(variables))


def _in_force(variables: Mapping[str, str], option: str) -> str:
    specific = f"OTEL_EXPORTER_OTLP_TRACES_{option}"
    return specific if specific in variables else f"OTEL_EXPORTER_OTLP_{option}"


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _sampling(variables: Mapping[str, str]) -> Sampling:
    name = variables.get("OTEL_TRACES_SAMPLER", _USUAL_SAMPLER).lower()
    at_roots = name.removeprefix("parentbased_")
    if at_roots == "traceidratio":
        return Sampling(_number(variables, "OTEL_TRACES_SAMPLER_ARG", 1, 0, 1), at_roots != name)
    if at_roots in ("always_on", "always_off"):
        return Sampling(float(at_roots == "always_on"), at_roots != name)
    log.warning(f"Ignoring OTEL_TRACES_SAMPLER, which names no sampler known here; using {_USUAL_SAMPLER}.")
    return Sampling(1, True)


def _batching(variables: Mapping[str, str]) -> Batching:
    queue_size = int(_number(variables, "OTEL_BSP_MAX_QUEUE_SIZE", 8192, 1, 10_000_000))
    batch_size = int(_number(variables, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512, 1, 10_000_000))
    delay = _number(variables, "OTEL_BSP_SCHEDULE_DELAY", 5000, 0, 86_400_000) / 1000
    return Batching(delay, min(batch_size, queue_size), queue_size)


def _number(variables: Mapping[str, str], name: str, usual: int, least: int, most: int) -> float:
    try:
        number = float(variables.get(name, usual))
    except ValueError:
        number = math.nan
    if least <= number <= most:
        return number
    log.warning(f"Ignoring {name}, which must be a number from {least} to {most}; using {usual}.")
    return usual
