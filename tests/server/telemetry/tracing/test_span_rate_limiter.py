from gateway.server.telemetry.tracing.spans import SHARES, SpanRateLimiter


def test_each_grant_and_all_together_are_bounded_within_a_second():
    now = 0.0
    ration = SpanRateLimiter(3, lambda: now)
    assert sum(ration.take("loud") for _ in range(100)) == 3
    assert sum(ration.take(str(grant)) for grant in range(100)) == 3 * (SHARES - 1)
    now = 1.0
    assert ration.take("loud")
