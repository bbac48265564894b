import json

import pytest

from gateway.core.errors import Reason
from gateway.core.values import Decision
from gateway.policy.load.loader import load_template
from gateway.policy.tools.replay.replay import Replay
from tests.policy.kit import save
from tests.policy.tools.history_kit import ALLOWED, row

ALLOW = "allow: {name: api, hosts: a.test}\n"
ASKS = ALLOW + "require_approval: {name: ask, hosts: a.test, methods: POST, message: Mind.}\n"


def test_explain_names_the_rule_that_asks_and_is_no_finding(run):
    result = run("explain p.yaml POST https://a.test/ --format json", p=ASKS)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["decision"], found["rule"]) == (0, "require_approval", "ask")
    assert found["detail"] == "api allows it, and ask has it wait up to 5m for approval. Mind."
    unmatched = run("explain p.yaml POST http://a.test/ --format json")
    assert (unmatched.exit_code, json.loads(unmatched.stdout)["decision"]) == (1, "deny")


@pytest.mark.parametrize(
    ("method", "expect", "status"),
    [
        ("POST", "require_approval", 0),
        ("POST", "allow", 1),
        ("POST", "deny", 1),
        ("GET", "require_approval", 1),
    ],
)
def test_approval_is_an_expectation_of_its_own(run, method, expect, status):
    tests = f"tests: {{request: '{method} https://a.test/', expect: {expect}}}"
    assert run("test p.yaml", p=ASKS + tests).exit_code == status


def test_check_warns_of_slips_and_of_a_tunnel_that_is_closed(run):
    tunnel = "allow: [{hosts: 'tcp://a.test:5432'}, {hosts: a.test}]\n"
    said = run(
        "check p.yaml", p=tunnel + "require_approval: {hosts: a.test, methods: DELTE}"
    ).stdout
    assert "[misspelt_method]" in said
    assert said.count("[cancelled_rule]") == 1
    assert "allow[0] never applies, because the require_approval rule" in said
    assert "ok (2 allow, 0 deny, 1 require_approval)" in said


PASSED = row("POST /", ALLOWED)
APPROVED = {**PASSED, "approval": "ap1"}
REFUSED = row("POST /", Decision(Reason.APPROVAL_DENIED, "ask"))


@pytest.mark.parametrize(
    ("past", "text", "result"),
    [
        (PASSED, ASKS, "changed"),
        (APPROVED, ASKS, "same"),
        (APPROVED, ALLOW, "changed"),
        (REFUSED, ASKS, "same"),
        (REFUSED, ALLOW, "changed"),
        (REFUSED, "", "changed"),
        (PASSED, ALLOW + "require_approval: {hosts: a.test, when: request.json.n > 1}", "unknown"),
        (PASSED, "allow: {hosts: a.test, once: 1h, limits: {requests: 1}}", "same"),
    ],
)
def test_replay_sees_an_approval_come_or_go(tmp_path, past, text, result):
    assert Replay(load_template(save(tmp_path, p=text)), None, {}).of(past).result == result
