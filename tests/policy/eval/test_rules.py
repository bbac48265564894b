"""When a rule asks for the body, and what its decision then says."""

import pytest

from gateway.core.errors import NeedsBody, Reason
from gateway.core.formats.body import Body
from tests.policy.kit import policy_of, request

CALL = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "%s"}}'


def decide(policy, data, path="/"):
    sent = request(path, "POST", ["content-type: application/json"])
    return policy.decide(sent, None if data is None else Body(sent, data))


@pytest.mark.parametrize(
    "text",
    [
        "allow: {hosts: a.test, when: request.json.a, paths: /body}",
        "allow: {hosts: a.test, mcp: {}, when: request.path == '/body'}",
        "allow: {hosts: a.test, paths: /body, unless: {when: request.json.a}}",
        "allow: {hosts: a.test, paths: /body, record: json.a}",
        "deny: {hosts: a.test, when: request.json.a, unless: {paths: /}}",
    ],
)
def test_the_body_is_asked_for_only_where_nothing_else_settles_it(text):
    policy = policy_of(text)
    assert decide(policy, None).reason is Reason.NO_MATCHING_RULE
    with pytest.raises(NeedsBody):
        decide(policy, None, "/body")


@pytest.mark.parametrize("key", ["allow", "deny"])
def test_a_denial_says_why_a_condition_could_not_be_evaluated(key):
    decision = decide(policy_of(f"{key}: {{hosts: a.test, when: request.json.a}}"), b'{"b": 1}')
    assert "it reads a key that is absent" in decision.detail


def test_allowed_and_denied_requests_carry_their_details():
    policy = policy_of("""
allow: {hosts: a.test, mcp: {tools: [read, wipe]}}
deny: {hosts: a.test, mcp: {tools: wipe}}""")
    decisions = [decide(policy, CALL % tool) for tool in (b"read", b"wipe", b"other")]
    assert [(each.reason, each.details["tools"]) for each in decisions] == [
        (Reason.ALLOWED, ["read"]),
        (Reason.DENIED_BY_RULE, ["wipe"]),
        (Reason.NO_MATCHING_RULE, ["other"]),
    ]


def test_a_request_that_cannot_be_narrowed_does_not_fall_to_a_later_rule():
    policy = policy_of("allow: [{hosts: a.test, narrow: {max: {json.n: 1}}}, {hosts: a.test}]")
    decision = decide(policy, b'{"n": "many"}')
    assert (decision.reason, decision.rule) == (Reason.DENIED_BY_RULE, "allow[0]")
