from gateway.proxy.exchange import Timing


def test_only_the_gateways_own_time_is_added_and_the_lookup_is_the_upstreams():
    waits = {"approval_wait": 32, "body_wait": 16, "repeat_wait": 8, "dns_wait": 4}
    timing = Timing(started=100, upstream_started=161, upstream_answered=163, **waits)
    assert (timing.added, timing.upstream) == (1, 6)


def test_a_request_has_no_time_for_what_it_never_reached():
    assert (Timing().added, Timing().upstream) == (None, None)
    unanswered = Timing(started=1, upstream_started=3)
    assert (unanswered.added, unanswered.upstream) == (2, None)
