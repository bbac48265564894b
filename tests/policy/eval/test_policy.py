from ipaddress import ip_network

import pytest

from gateway.core.errors import Reason
from tests.policy.kit import policy_of, request

CREDENTIAL = 'credentials: {key: {hosts: "**.test", source: {env: KEY}}}\n'


def test_a_policy_with_no_rules_denies():
    decision = policy_of().decide(request("/"))
    assert (decision.reason, decision.rule) == (Reason.NO_MATCHING_RULE, None)
    assert "No rule allows https://a.test" in decision.detail


def test_the_first_matching_rule_supplies_the_credential():
    policy = policy_of(
        CREDENTIAL + 'allow: [{hosts: "*.test", paths: /x, credential: key},'
        " {hosts: a.test, anonymous: false}]"
    )
    first, second = policy.decide(request("/x")), policy.decide(request("/y"))
    assert (first.rule, first.credential, first.anonymous) == ("allow[0]", "key", True)
    assert (second.rule, second.credential, second.anonymous) == ("allow[1]", None, False)


def test_a_deny_rule_wins_and_gives_its_message():
    policy = policy_of('allow: {hosts: a.test}\ndeny: {hosts: "**", message: Not today.}')
    decision = policy.decide(request("https://A.Test./"))
    assert (decision.reason, decision.rule) == (Reason.DENIED_BY_RULE, "deny[0]")
    assert decision.detail == "Not today."


def test_a_raw_tunnel_that_a_deny_rule_covers_is_denied_unless_exempt_by_host():
    policy = policy_of("""
allow: {hosts: ["tls://a.test:443", "tcp://b.test:22", "tcp://b.test:23"]}
deny:
  hosts: "**"
  paths: /admin
  unless: [{hosts: "tcp://b.test:22"}, {methods: GET}, {query: {"*": []}}]
""")
    assert "raw tunnel" in policy.decide(request("tls://a.test:443")).detail
    assert not policy.decide(request("tcp://b.test:23")).allowed
    assert policy.decide(request("tcp://b.test:22")).allowed


def test_a_websocket_handshake_needs_a_rule_that_permits_it():
    policy = policy_of("allow: [{hosts: a.test}, {hosts: a.test, paths: /ws, websocket: true}]")
    upgrade = ["Connection: upgrade", "Upgrade: websocket"]
    assert policy.decide(request("/ws", headers=upgrade)).rule == "allow[1]"
    assert "websocket: true" in policy.decide(request("/x", headers=upgrade)).detail


@pytest.mark.parametrize(
    ("method", "headers"), [("TRACE", []), ("track", []), ("GET", ["X-HTTP-Method: TRACE"])]
)
def test_trace_is_denied_only_with_a_credential(method, headers):
    policy = policy_of(CREDENTIAL + "allow: [{hosts: a.test, credential: key}, {hosts: b.test}]")
    decision = policy.decide(request("/", method, headers))
    assert (decision.reason, decision.credential) == (Reason.DENIED_BY_RULE, None)
    assert policy.decide(request("https://b.test/", method, headers)).allowed


def test_an_address_permits_itself_and_not_the_names_beside_it():
    policy = policy_of("allow: {hosts: [10.0.0.1, a.test], private: fd00::/8}")
    ranges = (ip_network("fd00::/8"),)
    assert policy.decide(request("https://10.0.0.1/")).private == (*ranges, ip_network("10.0.0.1"))
    assert policy.decide(request("/")).private == ranges


def test_the_first_rule_for_a_host_and_port_gives_the_kind_of_tunnel():
    policy = policy_of("""
allow:
  - hosts: [a.test, "tcp://a.test:22"]
  - {hosts: "tls://*.test:443", unless: {hosts: c.test}}
  - hosts: [c.test, "http://d.test"]
""")
    places = [("a.test", 443), ("a.test", 22), ("b.test", 443), ("c.test", 443), ("b.test", 22)]
    assert [policy.tunnel_kind(*place) for place in places] == [None, "tcp", "tls", None, None]
    assert policy.mentions("d.test", 80)
    assert not policy.mentions("b.test", 22)


def test_a_denial_names_what_is_missing_and_quotes_no_value():
    policy = policy_of("allow: {hosts: a.test, query: {k: hush}, headers: {x-k: hush}}")
    sent = request("http://a.test/?k=sent", headers=["X-K: sent", "X-HTTP-Method: sent"])
    detail = policy.decide(sent).detail
    assert "needs https://a.test and the query key k" in detail
    assert "the header x-k" in detail
    assert "hush" not in detail
    assert "sent" not in detail.lower()


def test_a_credential_goes_to_its_exact_origin_and_names_the_host_on_any_port():
    key = policy_of(CREDENTIAL).credentials["key"]
    urls = ["https://a.test/", "http://a.test/", "https://a.test:1/", "tls://a.test:443"]
    assert [key.may_go_to(request(url)) for url in urls] == [True, False, False, False]
    assert key.names("a.test")
    assert not key.names("atest")
    assert {key} == {policy_of(CREDENTIAL).credentials["key"]}
