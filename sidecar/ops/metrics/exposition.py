"""Prometheus's text format. Imported at the first scrape."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from sidecar.core.meter import BOUNDS, Labels, Meter, Series
from sidecar.ops.metrics.catalog import METRICS, Metric

Gauges = Mapping[str, Mapping[Labels, float]]

_BOUNDS = [*map(floatToGoString, BOUNDS), "+Inf"]


class _Families(Collector):
    def __init__(self, meter: Meter, gauges: Gauges, namespace: str) -> None:
        self._meter = meter
        self._gauges = gauges
        self._namespace = namespace

    def collect(self) -> Iterator[Family]:
        return (self._family(name, metric) for name, metric in METRICS.items())

    def _family(self, name: str, metric: Metric) -> Family:
        # Not `namespace`, which Kubernetes' service discovery takes for its own.
        full_name, label_names = f"sidecar_{name}", [*metric.labels, "fleet"]
        measured = self._meter.by_metric.get(name, {})
        if metric.kind == "histogram":
            histogram = HistogramMetricFamily(full_name, metric.help, labels=label_names)
            for labels, series in measured.items():
                buckets = list(zip(_BOUNDS, accumulate(series.buckets), strict=True))
                histogram.add_metric([*labels, self._namespace], buckets, series.total)
            return histogram
        family: CounterMetricFamily | GaugeMetricFamily
        if metric.kind == "counter":
            family = CounterMetricFamily(full_name, metric.help, labels=label_names)
            zeros: list[Labels] = [(value,) for value in metric.first_labels] if metric.labels else [()]
            values = {labels: it.total for labels, it in (dict.fromkeys(zeros, Series()) | measured).items()}
        else:
            family = GaugeMetricFamily(full_name, metric.help, labels=label_names)
            values = dict(self._gauges.get(name, {}))
        for labels, value in values.items():
            family.add_metric([*labels, self._namespace], value)
        return family


def render(meter: Meter, gauges: Gauges, namespace: str) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Families(meter, gauges, namespace))
    return generate_latest(registry)
