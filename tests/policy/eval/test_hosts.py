import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.values import Request
from gateway.policy.eval.hosts import HostIndex, HostPattern
from tests.policy.kit import quick, request


@pytest.mark.parametrize(
    ("pattern", "url", "in_all", "in_any"),
    [
        ("A.Test.", "https://a.TEST./", True, True),
        ("bücher.test", "https://xn--bcher-kva.test/", True, True),
        ("a.test", "http://a.test:443/", False, True),
        ("a.test", "https://a.test:8443/", False, True),
        ("a.test", "tcp://a.test:22", False, True),
        ("a.test", "https://b.a.test/", False, False),
        ("a.test:8443", "http://a.test:8443/", False, True),
        ("a.test:8443", "https://a.test/", False, False),
        ("http://a.test", "http://a.test/", True, True),
        ("http://a.test", "http://a.test:81/", False, True),
        ("http://**", "https://a.test/", False, False),
        ("https://a.test", "tls://a.test:443", False, True),
        ("tcp://**:25", "https://a.test:25/", False, True),
        ("*.a.test", "https://b.a.test/", True, True),
        ("*.a.test", "https://c.b.a.test/", False, False),
        ("**.a.test", "https://c.b.a.test/", True, True),
        ("**.a.test", "https://a.test/", False, False),
        ("**.a.test", "https://ba.test/", False, False),
        ("**", "https://localhost/", True, True),
        ("**", "https://192.0.2.1/", False, True),
        ("**", "https://[2001:db8::1]/", False, True),
        ("2001:DB8:0::1", "https://[2001:db8::1]/", True, True),
        ("192.0.2.1", "https://[::ffff:192.0.2.1]/", True, True),
    ],
)
def test_host_patterns(pattern, url, in_all, in_any):
    parsed, sent = HostPattern.parse(pattern), request(url)
    assert (parsed.matches_all(sent), parsed.matches_any(sent)) == (in_all, in_any)


NAMES = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map(".".join)
PATTERNS = st.one_of(
    st.sampled_from(["**", "http://**", "192.0.2.1", "a:80"]),
    st.builds(str.__add__, st.sampled_from(["", "*.", "**."]), NAMES),
).map(HostPattern.parse)


@quick
@given(st.lists(PATTERNS, max_size=8), st.one_of(NAMES, st.just("192.0.2.1")))
def test_the_index_finds_what_a_scan_finds_in_the_same_order(patterns, host):
    near = HostIndex((pattern, n) for n, pattern in enumerate(patterns)).near(host)
    found = [n for _, pattern, n in near if pattern.names(host)]
    assert found == [n for n, pattern in enumerate(patterns) if pattern.names(host)]


@quick
@given(PATTERNS, PATTERNS)
def test_one_pattern_includes_another_just_if_it_matches_all_its_requests(outer, inner):
    prefixes = {"": [""], "*": ["y."], "**": ["y.", "z.y."]}[inner.wildcard]
    hosts = [(prefix + inner.name).rstrip(".") for prefix in prefixes]
    sent = [Request("GET", inner.effective_scheme, host, inner.effective_port) for host in hosts]
    assert all(map(inner.matches_all, sent))
    assert bool(HostIndex([(outer, 1)]).including(inner)) == all(map(outer.matches_all, sent))
    assert HostPattern.parse(str(inner)) == inner
