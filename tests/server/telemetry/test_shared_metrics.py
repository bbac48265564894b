from gateway.core.errors import Reason
from gateway.core.values import Outcome
from gateway.server.telemetry.metrics import RequestMetrics
from gateway.server.telemetry.shared_metrics import SharedMetrics

FINE = {
    ("approvals_total", "used"): 2,
    ("open_requests",): 3,
    ("draining",): False,
    ("audit_healthy",): True,
    ("audit_lag_seconds",): 0.25,
    ("ca_expiry_timestamp_seconds",): 1e9,
    ("workers",): 1,
}
AILING = FINE | {
    ("draining",): True,
    ("audit_healthy",): False,
    ("audit_lag_seconds",): 1.5,
    ("ca_expiry_timestamp_seconds",): 1e8,
}
GAUGES = ("workers", "open_requests", "draining", "audit_healthy", "audit_lag_seconds")


def one_request():
    metrics = RequestMetrics()
    metrics.count("allow", Reason.ALLOWED, Outcome(added_seconds=0.001, upstream_seconds=0.2))
    return metrics.samples()


def test_gauges_show_the_worst_living_worker():
    totals = SharedMetrics(2)
    totals.for_worker(1).publish(AILING)
    samples = totals.for_worker(0).aggregate(FINE)
    assert [samples[name,] for name in GAUGES] == [2, 6, 1, 0, 1.5]
    assert samples["ca_expiry_timestamp_seconds",] == 1e8
    totals.worker_ended(1, died=True)
    samples = totals.for_worker(0).aggregate(FINE)
    assert [samples[name,] for name in GAUGES] == [1, 3, 0, 1, 0.25]


def test_a_replacement_counts_on_and_starts_its_gauges_afresh():
    totals = SharedMetrics(1)
    totals.for_worker(0).publish(one_request() | FINE)
    totals.worker_ended(0, died=True)
    share = totals.for_worker(0)
    share.publish(one_request() | FINE)
    samples = share.aggregate(one_request() | FINE)
    assert samples["requests_total", "allow", "allowed"] == 2
    assert samples["added_latency_seconds", "0.001"] == 2
    assert samples["upstream_duration_seconds", "sum"] == 0.4
    assert samples["approvals_total", "used"] == 4
    assert (samples["worker_deaths_total",], samples["open_requests",]) == (1, 3)


def test_a_worker_that_was_told_to_stop_has_not_died():
    totals = SharedMetrics(2)
    totals.worker_ended(1, died=False)
    assert totals.for_worker(0).aggregate(FINE)["worker_deaths_total",] == 0
