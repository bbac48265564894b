import pytest

from gateway.core.errors import Reason
from tests.policy.kit import policy_of, request

AWS = {"hosts": "a.test", "source": {"aws": {}}, "inject": {"aws_sigv4": {}}}
NAMES = ["x-amz-copy-source", "X-Amz-Rename-Source", "x-amz-acl", "x-amz-grant-full-control"]


def decide(url="/w/a", sent=(), credential=AWS, **keys):
    rule = {"hosts": "a.test", "paths": "/w/**", "credential": "s3", **keys}
    policy = policy_of(credentials={"s3": credential}, allow=[rule])
    return policy.decide(request(url, "PUT", sent))


@pytest.mark.parametrize("name", NAMES)
def test_it_passes_only_where_the_rule_names_it(name):
    header, url, named = [f"{name}: v"], f"/w/a?{name}=v", {name: "v"}
    for denied in (decide(sent=header), decide(url), decide(url.replace("-", "%2D"))):
        assert denied.reason is Reason.DENIED_BY_RULE
        assert name.lower() in denied.detail
    assert decide(url, query=named).allowed
    assert not decide(url, header, query=named).allowed
    assert decide(sent=header, headers=named).allowed
    assert not decide(url, header, headers=named).allowed


def test_the_policys_own_value_and_other_requests_pass():
    acl = ["x-amz-acl: public-read"]
    assert decide(sent=["x-amz-meta-acl: v"]).allowed
    assert decide(sent=acl, narrow={"set": {"headers.x-amz-acl": "private"}}).allowed
    assert decide(sent=acl, narrow={"remove": ["headers.x-amz-acl"]}).allowed
    assert decide(sent=acl, credential={"hosts": "a.test", "source": {"env": "KEY"}}).allowed
