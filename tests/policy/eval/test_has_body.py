import pytest

from gateway.core.errors import NeedsBody
from gateway.core.formats.body import Body
from tests.policy.kit import policy_of, problems_of, request

GET = request("/")


@pytest.mark.parametrize("data", [b"", b"x"])
@pytest.mark.parametrize("expected", [False, True])
def test_allow_and_deny_rules_go_by_the_bytes(expected, data):
    rule, holds = {"hosts": "a.test", "has_body": expected}, bool(data) == expected
    assert policy_of(allow=rule).decide(GET, Body(GET, data)).allowed == holds
    denying = policy_of(allow={"hosts": "a.test"}, deny=rule)
    assert denying.decide(GET, Body(GET, data)).allowed != holds


@pytest.mark.parametrize("body", [None, Body(GET, b"", complete=False)])
def test_only_the_start_of_a_body_is_asked_for(body):
    with pytest.raises(NeedsBody) as need:
        policy_of(allow={"hosts": "a.test", "has_body": False}).decide(GET, body)
    assert not need.value.whole


def test_first_byte_is_denied_and_the_denial_says_why():
    policy = policy_of(allow={"hosts": "a.test", "has_body": False})
    decision = policy.decide(GET, Body(GET, b"x", complete=False))
    assert "a request with no body" in decision.detail
    assert decision.details["has_body"] is True


def test_raw_tunnel_takes_no_has_body():
    [problem] = problems_of("allow: {hosts: 'tcp://a.test:1', has_body: false}")
    assert "takes no `has_body`" in problem
