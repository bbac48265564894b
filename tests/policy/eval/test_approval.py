import shutil
from pathlib import Path

import pytest

from gateway.core.errors import NeedsBody, Reason
from gateway.core.formats.body import Body
from gateway.core.values import ApprovalNeeded
from gateway.policy.load.loader import load
from tests.policy.kit import policy_of, problems_of, refusal_of, request, save

HOST = {"hosts": "a.test"}
JSON = ["Content-Type: application/json"]


def decided(policy, url, method="POST", body=b"{}"):
    sent = request(url, method, JSON)
    return policy.decide(sent, Body(sent, body))


def test_full_policy_loads_and_decides(tmp_path):
    save(tmp_path, company="")
    path = Path(shutil.copy(Path(__file__).parents[1] / "full.yaml", tmp_path))
    policy = load(path, params={"owner": "acme", "repo": "shop"})
    opened = decided(policy, "https://api.github.com/repos/acme/shop/pulls")
    assert (opened.rule, opened.once) == ("open-pull-request", 3600)
    assert opened.approval == ApprovalNeeded("github-writes", 300)
    assert [(each.requests, each.upload) for each in opened.quotas] == [(20_000, 2**31)]
    asked = decided(policy, "https://api.anthropic.com/v1/messages", body=b'{"model":"claude-x"}')
    assert (asked.approval, asked.once) == (None, None)
    assert [each.rate for each in asked.quotas] == [(60, 60), None]


@pytest.mark.parametrize(
    ("sent", "waits"),
    [
        (request("/admin", "POST"), True),
        (request("//%41dmin;x/", "POST"), True),
        (request("/admin", "GET", ["X-HTTP-Method-Override: DELETE"]), True),
        (request("/admin"), False),
        (request("/other", "POST"), False),
    ],
)
def test_rule_matches_any_view_and_its_unless_all_views(sent, waits):
    rule = HOST | {"paths": "/admin", "unless": {"methods": "GET"}}
    decision = policy_of(allow=HOST, require_approval=rule).decide(sent)
    assert decision.allowed
    assert decision.approval == (ApprovalNeeded("require_approval[0]", 300) if waits else None)


def test_body_is_read_and_one_that_cannot_be_waits():
    policy = policy_of(allow=HOST, require_approval=HOST | {"when": "request.json.sum > 50"})
    with pytest.raises(NeedsBody):
        policy.decide(request("/", "POST", JSON))
    bodies = [b'{"sum":1}', b'{"sum":99}', b'{"sum"']
    assert [bool(decided(policy, "/", body=b).approval) for b in bodies] == [False, True, True]


def test_rule_allows_nothing_and_deny_wins():
    unmatched = policy_of(require_approval=HOST).decide(request("/"))
    assert unmatched.reason is Reason.NO_MATCHING_RULE
    assert unmatched.approval  # For report mode.
    denied = policy_of(allow=HOST, deny=HOST, require_approval=HOST).decide(request("/"))
    assert (denied.reason, denied.approval) == (Reason.DENIED_BY_RULE, None)


@pytest.mark.parametrize(
    ("url", "narrow"),
    [("/", {"set": {"query.force": "1"}}), ("/?force=1", {"remove": "query.force"})],
)
def test_request_is_judged_before_and_after_narrowing(url, narrow):
    rule = HOST | {"query": {"force": "1"}}
    assert decided(policy_of(allow=HOST | {"narrow": narrow}, require_approval=rule), url).approval


def test_approver_is_told_the_tool_that_only_this_rule_reads():
    policy = policy_of(allow=HOST, require_approval=HOST | {"mcp": {"tools": "drop"}})
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"drop"}}'
    assert ["drop"] in decided(policy, "/mcp", body=call).details.values()


def test_raw_tunnel_to_a_covered_host_is_denied(tmp_path):
    tunnel, allow = request("tcp://a.test:5432", "CONNECT"), "allow: {hosts: 'tcp://a.test:5432'}"
    ask = "require_approval: {name: ask, hosts: a.test, methods: POST%s}"
    denied = policy_of(f"{allow}\n{ask % ''}").decide(tunnel)
    assert (denied.reason, denied.rule) == (Reason.DENIED_BY_RULE, "ask")
    guarded = load(save(tmp_path, p=allow), guardrails=save(tmp_path, g=ask % ""))
    assert guarded.decide(tunnel).rule == "guardrails:ask"
    exempt = ask % ", unless: {hosts: 'tcp://a.test:5432'}"
    passed = policy_of(f"{allow}\n{exempt}").decide(tunnel)
    assert (passed.allowed, passed.approval) == (True, None)


def test_includes_and_guardrails_add_rules_and_the_guardrails_come_first(tmp_path):
    path = save(
        tmp_path,
        p="params: {x: {}}\ninclude: i.yaml\nallow: {hosts: a.test, paths: ['/${x}', /g, /i]}",
        i="params: {x: {}}\nrequire_approval: {hosts: a.test, paths: ['/${x}', /g]}",
        g="require_approval: {name: op, hosts: a.test, paths: /g, wait: 1h, message: Why}",
    )
    policy = load(path, params={"x": "y"}, guardrails=tmp_path / "g.yaml")
    assert [policy.decide(request(each)).approval for each in ("/y", "/g", "/i")] == [
        ApprovalNeeded("i/require_approval[0]", 300),
        ApprovalNeeded("guardrails:op", 3600, "Why"),
        None,
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("require_approval: {hosts: a.test, wait: 5}", "with its unit"),
        ("require_approval: {hosts: a.test, wait: 0}", "from 1ms to 365d"),
        ("require_approval: {hosts: a.test, credential: x}", "only an allow rule takes it"),
        ("require_approval: {hosts: a.test, query: {'*': []}}", "any added key"),
        ("allow: {hosts: a.test, require_approval: true}", "at the top level"),
        ("allow: {hosts: a.test, once: true}", "with its unit"),
        ("allow: {hosts: a.test, once: 1h, websocket: true}", "cannot be replayed"),
        ("allow: {hosts: 'tls://a.test:443', once: 1h}", "takes no `once`"),
    ],
)
def test_fault_is_named(text, words):
    [problem] = problems_of(text)
    assert words in problem


def test_guardrails_take_no_once(tmp_path):
    path = save(tmp_path, p="", g="allow: {hosts: a.test, once: 1h}")
    assert "move `once` into one" in refusal_of(path, guardrails=tmp_path / "g.yaml")
