"""What one process counts, and its answer to a scrape."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from gateway.core.errors import Reason
from gateway.core.values import Outcome
from gateway.server.telemetry.metric_families import (
    ADDED,
    DURATION,
    FAMILIES,
    REQUESTS,
    UPSTREAM,
    Family,
    Figures,
)

# A series that first appears at 1 has no rate, so all start at 0 but rare pairs such as an allowed
# request that a revocation cut short.
_RARE = frozenset(REQUESTS.series()) - {
    (REQUESTS.name, "report", Reason.NO_MATCHING_RULE),
    *(
        (REQUESTS.name, "allow" if each is Reason.ALLOWED or each.blames_upstream else "deny", each)
        for each in Reason
    ),
}


@dataclass(frozen=True, slots=True)
class Status:
    """A running gateway at one moment."""

    open_requests: int
    open_connections: int
    draining: bool
    audit_healthy: bool
    policy_in_sync: bool
    reloads_ok: int
    reloads_failed: int
    ca_expires: float
    log_lines_dropped: int
    switches_readable: bool
    audit_lag: float = 0.0
    awaiting_approval: int = 0
    approvals: Mapping[str, int] = field(default_factory=dict)
    credential_fetches: Mapping[tuple[str, str], int] = field(default_factory=dict)
    store_used: float = 0.0
    starting: bool = False


class _Histogram:
    def __init__(self, family: Family) -> None:
        self._family = family
        self._counts = [0] * (len(family.bounds) + 1)
        self._sum = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self._family.bounds, seconds)] += 1
        self._sum += seconds

    def figures(self) -> Figures:
        return dict(zip(self._family.series(), (*self._counts, self._sum), strict=True))


class RequestMetrics:
    """Totals over the requests that have ended.

    They are plain numbers, since prometheus_client's own counters take a lock for each change.
    """

    def __init__(self) -> None:
        self.requests: Counter[tuple[str, Reason]] = Counter()
        self.bytes_up = self.bytes_down = self.redactions = 0
        self.duration, self.added, self.upstream = map(_Histogram, (DURATION, ADDED, UPSTREAM))

    def count(self, decision: str, reason: Reason, outcome: Outcome | None) -> None:
        self.requests[decision, reason] += 1
        if outcome is not None:
            self.bytes_up += outcome.bytes_up
            self.bytes_down += outcome.bytes_down
            self.redactions += outcome.redactions
            self.duration.observe(outcome.duration_ms / 1000)
            if outcome.added_seconds is not None:
                self.added.observe(outcome.added_seconds)
            if outcome.upstream_seconds is not None:
                self.upstream.observe(outcome.upstream_seconds)


def figures_of(traffic: RequestMetrics, status: Status) -> Figures:
    """This process's own. A series that is left out stands at 0."""
    fetches = status.credential_fetches
    return {
        **{("requests_total", *labels): n for labels, n in traffic.requests.items()},
        **traffic.duration.figures(),
        **traffic.added.figures(),
        **traffic.upstream.figures(),
        ("transferred_bytes_total", "up"): traffic.bytes_up,
        ("transferred_bytes_total", "down"): traffic.bytes_down,
        ("redactions_total",): traffic.redactions,
        **{("credential_fetches_total", *labels): n for labels, n in fetches.items()},
        **{("approvals_total", step): n for step, n in status.approvals.items()},
        ("policy_reloads_total", "ok"): status.reloads_ok,
        ("policy_reloads_total", "failed"): status.reloads_failed,
        ("log_lines_dropped_total",): status.log_lines_dropped,
        ("cpu_seconds_total",): time.process_time(),
        ("open_requests",): status.open_requests,
        ("open_connections",): status.open_connections,
        ("requests_awaiting_approval",): status.awaiting_approval,
        ("draining",): status.draining,
        ("audit_healthy",): status.audit_healthy,
        ("audit_lag_seconds",): status.audit_lag,
        ("store_used_ratio",): status.store_used,
        ("policy_in_sync",): status.policy_in_sync,
        ("ca_expiry_timestamp_seconds",): status.ca_expires,
        ("workers",): 1,  # Last: other workers take it to mean that the gauges above are written.
    }


type Summing = Callable[[RequestMetrics, Status], Figures]
"""From one worker's figures to those of all."""


class Metrics:
    def __init__(
        self, traffic: RequestMetrics, status: Callable[[], Status], summing: Summing | None = None
    ) -> None:
        self._summing = summing or figures_of
        self._traffic = traffic
        self._status = status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        if summing is None:  # Otherwise each scrape would describe another process.
            ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        figures = self._summing(self._traffic, self._status())
        return (_metric(family, figures) for family in FAMILIES)


def _metric(family: Family, figures: Figures) -> Metric:
    name = f"gateway_{family.name}"
    values = {series: float(figures.get(series, 0)) for series in family.series()}
    if family.kind == "histogram":
        total = values.pop((family.name, "sum"))
        buckets = zip((bound for _, bound in values), accumulate(values.values()), strict=True)
        return HistogramMetricFamily(name, family.text, list(buckets), total)
    kind = CounterMetricFamily if family.kind == "counter" else GaugeMetricFamily
    metric = kind(name, family.text, labels=list(family.labels))
    for series, value in values.items():
        if value or series not in _RARE:
            metric.add_metric(series[1:], value)
    return metric
