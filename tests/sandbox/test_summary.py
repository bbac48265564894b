"""Which rules are suggested, worked out without starting a sandbox."""

import re

import pytest

from gateway.model import Decision, Reason, Request
from gateway.protocols.git_routes import FETCH_TYPE
from gateway.sandbox.summary import Summary
from tests.policy.kit import policy_of

HOST = "code.example.com"


class NoRules:
    def mentions(self, host, port):
        return False


def asked(method, path="", query=None, headers=()):
    return Request(method, "https", HOST, 443, path, query, headers)


def suggested(*requests):
    summary = Summary()
    for request in requests:
        summary.finished("id", request, Decision(Reason.NO_MATCHING_RULE), None)
    return re.findall(rf"- {{hosts: \[{HOST}\](.*)", "\n".join(summary.lines(NoRules())))


def test_a_fetch_gets_a_git_rule_for_its_repository_alone():
    refs = asked("GET", "/acme/shop.git/info/refs", "service=git-upload-pack")
    pack = asked("POST", "/acme/shop.git/git-upload-pack", None, ((b"content-type", FETCH_TYPE),))
    assert suggested(refs, pack) == [', git: {repos: ["acme/shop"]}}']


def test_a_push_leaves_the_branch_to_the_user():
    [rule] = suggested(asked("GET", "/acme/shop/info/refs", "service=git-receive-pack"))
    assert 'push: ["refs/heads/BRANCH"]}}  # fill in BRANCH' in rule


def test_an_unused_tunnel_does_not_widen_the_methods():
    rules = suggested(asked("CONNECT"), asked("GET", "/left-pad"))
    assert rules == [", methods: [GET]}  # on every path"]


def test_an_uncommon_method_is_named():
    assert suggested(asked("PROPFIND", "/")) == [', methods: ["PROPFIND"]}  # on every path']


@pytest.mark.parametrize(
    "odd",
    [asked("CONNECT"), asked("*", "/"), asked("GET", "/**/info/refs", "service=git-upload-pack")],
)
def test_what_cannot_be_named_plainly_gets_no_rule(odd):
    assert suggested(odd) == []


@pytest.mark.parametrize(("quiet", "denied"), [(True, 0), (False, 1)])
def test_a_quiet_denial_is_neither_shown_nor_counted(quiet, denied):
    policy = policy_of(deny=[{"hosts": [HOST], "quiet": quiet}])
    request, summary = asked("POST", "/events"), Summary()
    decision = policy.decide(request)
    summary.finished("id", request, decision, None)
    assert decision.reason is Reason.DENIED_BY_RULE
    first, *rest = summary.lines(policy)
    assert (first, bool(rest)) == (f"gateway: 0 allowed, {denied} denied", not quiet)
