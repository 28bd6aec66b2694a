"""Reports a service's metrics in Prometheus's text format."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from sortal.api.serving.service import Service
from sortal.api.serving.traffic import LABELS_NAMED, RECENT_SECONDS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0


class Metrics(Collector):
    """Collects metrics without the client library's locks, since only the event loop calls it."""

    def __init__(self, service: Service, routes: Iterable[str]) -> None:
        self._service, self._routes = service, frozenset(routes)
        self._requests: Counter[tuple[str, int, int]] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def observe(self, path: str, status: int, seconds: float) -> None:
        route = path if path in self._routes else "other"
        self._requests[route, status, bisect_left(_SECONDS, seconds)] += 1
        self._seconds[route] += seconds

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._request_metrics()
        service = self._service
        totals, recent = service.traffic.totals, service.traffic.recent
        named, others = service.traffic.labels()
        for name, meaning, value in (
            ("predictions", "Texts predicted.", totals.texts),
            ("accepted", "Predictions that were accepted.", totals.accepted),
            ("words", "Words in a sample of the texts.", totals.words),
            ("unknown_words", "Sampled words that the model lacks.", totals.unknown_words),
            ("other_labels", f"Predictions of labels past the first {LABELS_NAMED}.", others),
        ):
            yield CounterMetricFamily(f"sortal_{name}", meaning, value)
        for name, part, whole in (
            ("accepted", recent.accepted, recent.texts),
            ("unknown_words", recent.unknown_words, recent.words),
        ):
            share = part / whole if whole else math.nan
            yield GaugeMetricFamily(f"sortal_{name}_share", f"Over {RECENT_SECONDS} s.", share)
        yield _counts("predicted_labels", "Predictions of each label.", "label", named)
        yield _counts("corrections", "Corrections recorded.", "file", service.corrections)
        yield _counts("model_reloads", "Changes of the model file.", "result", service.live.loads)
        stale = service.live.problem is not None
        yield GaugeMetricFamily("sortal_model_stale", "1 while the file cannot be loaded.", stale)

    def _request_metrics(self) -> Iterator[Metric]:
        statuses: Counter[tuple[str, str]] = Counter()
        buckets = {route: [0] * (len(_SECONDS) + 1) for route in self._seconds}
        for (route, status, bucket), count in self._requests.items():
            statuses[route, str(status)] += count
            buckets[route][bucket] += count
        requests = CounterMetricFamily("sortal_requests", "Requests.", labels=("route", "status"))
        for labels, count in statuses.items():
            requests.add_metric(labels, count)
        latency = HistogramMetricFamily("sortal_request_seconds", "Latency.", labels=["route"])
        for route, counts in buckets.items():
            bounds = zip((*map(str, _SECONDS), "+Inf"), accumulate(counts), strict=True)
            latency.add_metric([route], list(bounds), self._seconds[route])
        yield from (requests, latency)


def _counts(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"sortal_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
