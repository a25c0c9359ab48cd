"""Whether there are traces at all."""

import logging

from sidecar.core.settings import Settings
from sidecar.core.tracing.tracer import Tracer
from sidecar.ops.traces.config import Unsupported, read_config
from sidecar.ops.traces.shipping import Shipper

log = logging.getLogger(__name__)


def tracer_for(settings: Settings) -> Tracer | None:
    """None if traces are off. Nothing that is wrong with them keeps a sidecar from running."""
    try:
        config = read_config(settings.otel)
        if config is None:
            return None
        from sidecar.ops.traces.otlp import Collector

        collector = Collector(config.endpoint, settings.agent or "", settings.namespace)
    except Unsupported as problem:
        log.warning(f"Traces are off: {problem}")
    except ImportError:
        log.warning("Traces are off: they need an extra; run `pip install 'agent-sidecar[traces]'`.")
    else:
        return Tracer(config.sampling, Shipper(collector, config.batching))
    return None
