from dataclasses import replace

from gateway.core.errors import Reason
from gateway.core.values import Outcome
from gateway.server.telemetry.metrics import RequestMetrics, Status
from gateway.server.telemetry.shared_metrics import Totals

FINE = Status(3, 2, False, True, True, 5, 4, 1e9, 6, True, 0.25, 1, {"used": 2})
AILING = replace(FINE, draining=True, audit_healthy=False, audit_lag=1.5, ca_expires=1e8)
GAUGES = ("workers", "open_requests", "draining", "audit_healthy", "audit_lag_seconds")


def one_request():
    traffic = RequestMetrics()
    traffic.count("allow", Reason.ALLOWED, Outcome(added_seconds=0.001, upstream_seconds=0.2))
    return traffic


def test_gauges_show_the_worst_living_worker():
    totals = Totals(2)
    totals.share(1).publish(RequestMetrics(), AILING)
    figures = totals.share(0).of_all(RequestMetrics(), FINE)
    assert [figures[name,] for name in GAUGES] == [2, 6, 1, 0, 1.5]
    assert figures["ca_expiry_timestamp_seconds",] == 1e8
    totals.vacate(1, died=True)
    figures = totals.share(0).of_all(RequestMetrics(), FINE)
    assert [figures[name,] for name in GAUGES] == [1, 3, 0, 1, 0.25]


def test_a_replacement_counts_on_and_starts_its_gauges_afresh():
    totals = Totals(1)
    totals.share(0).publish(one_request(), FINE)
    totals.vacate(0, died=True)
    share = totals.share(0)
    share.publish(one_request(), FINE)
    figures = share.of_all(one_request(), FINE)
    assert figures["requests_total", "allow", "allowed"] == 2
    assert figures["added_latency_seconds", "0.001"] == 2
    assert figures["upstream_duration_seconds", "sum"] == 0.4
    assert figures["approvals_total", "used"] == 4
    assert (figures["worker_deaths_total",], figures["open_requests",]) == (1, 3)


def test_a_worker_that_was_told_to_stop_has_not_died():
    totals = Totals(2)
    totals.vacate(1, died=False)
    assert totals.share(0).of_all(RequestMetrics(), FINE)["worker_deaths_total",] == 0
