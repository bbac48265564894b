import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

POLICY = """\
params: {team: {default: red}}
credentials: {key: {hosts: a.test, source: {file: /no/such/secret}}}
allow:
  - {name: read, hosts: a.test, methods: GET, paths: "/${tenant}/${team}", credential: key}
  - {name: chat, hosts: a.test, paths: /chat, headers: {x-a: b}, when: request.json.n == 1}
tests:
"""
READ = "request: GET https://a.test/default/red"
CHAT = "request: POST https://a.test/chat, headers: {x-a: b}"


def with_tests(*tests):
    return POLICY + "".join(f"  - {{name: t{n}, {each}}}\n" for n, each in enumerate(tests))


@pytest.mark.parametrize(
    ("test", "outcome"),
    [
        (f"{READ}, expect: allow, rule: read, reason: allowed, credential: key", "passed"),
        (f"{READ}, expect: deny", "failed"),
        (f"{READ}, expect: allow, rule: chat", "failed"),
        (f"{READ}, params: {{team: blue}}, expect: deny, reason: no_matching_rule", "passed"),
        (f"{READ}, tenant: acme, expect: deny, reason: denied_by_rule", "failed"),
        (f"{READ}, params: {{team: a/b}}, expect: deny", "error"),
        (f"{CHAT}, body: {{n: 1}}, expect: allow", "passed"),
        (f"{CHAT}, body: '{{\"n\": 1}}', expect: allow", "passed"),
        (f"{CHAT}, body: {{n: 1}}, expect: allow, credential: key", "failed"),
        (f"{CHAT}, expect: deny, unreadable: true", "passed"),
    ],
)
def test_a_test_passes_only_if_all_that_it_expects_holds(run, test, outcome):
    result = run("test p.yaml --format json", p=with_tests(test))
    assert json.loads(result.stdout)["outcome"] == outcome
    assert result.exit_code == (outcome != "passed")


def test_each_test_has_its_own_parameters(run):
    tests = with_tests(f"{READ}, expect: allow", f"{READ}, params: {{team: x}}, expect: deny")
    assert run("test p.yaml", p=tests).stdout == "p.yaml: 2 passed\n"


@pytest.mark.parametrize(("text", "why"), [("", "there are no tests"), ("alow: []", "'allow'?")])
def test_a_file_whose_tests_cannot_run_fails_and_the_next_one_runs(run, text, why):
    result = run("test q.yaml p.yaml", q=text, p=with_tests(f"{READ}, expect: allow"))
    assert result.exit_code == 1
    assert why in result.stdout
    assert "p.yaml: 1 passed" in result.stdout


def test_tests_run_under_the_guardrails(run):
    policy = with_tests(f"{READ}, expect: allow")
    result = run("test p.yaml --guardrails g.yaml", p=policy, g="deny: {name: no, hosts: a.test}")
    assert result.exit_code == 1
    assert "deny, denied_by_rule" in result.stdout


@pytest.mark.parametrize("files", ["", "g.yaml"])
def test_the_guardrails_own_tests_meet_no_other_refusal(run, files):
    guardrails = """\
deny: {hosts: a.test, methods: DELETE}
tests:
  - {name: a, request: "GET http://a.test:81/", expect: allow}
  - {name: b, request: "CONNECT tcp://b.test:22", expect: allow}
  - {name: c, request: "DELETE https://a.test/", expect: deny}
  - {name: d, request: "DELETE https://b.test/", expect: deny}
"""
    result = run(f"test {files} --guardrails g.yaml", g=guardrails)
    assert "g.yaml:7: failed: d" in result.stdout
    assert "g.yaml: 1 failed, 3 passed" in result.stdout


def test_junit_counts_the_outcomes_and_keeps_hostile_text_as_text(run):
    hostile = r'"]]></failure><x a=\"&\e[2J\0\uffff"'
    policy = (
        f"deny: {{hosts: a.test, message: {hostile}}}\ntests:\n"
        "  - {name: a, request: GET https://a.test/<y>, expect: allow}\n"
        "  - {name: b, request: GET https://a.test/, expect: deny}"
    )
    result = run("test p.yaml --junit out/r.xml", "<\x01>.yaml", p=policy)
    assert "\x1b" not in result.stdout
    root = ElementTree.parse("out/r.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [suite.get("name") for suite in root] == ["p.yaml", r"<\x01>.yaml"]
    assert r']]></failure><x a="&\x1b[2J\x00\uffff' in root.find(".//failure").text
    assert root.find(".//testcase").get("line") == "4"


@pytest.mark.parametrize("target", ["q.yaml", "p.yaml/r.xml"])
def test_junit_refuses_a_place_that_it_should_not_or_cannot_write(run, target):
    result = run(f"test --junit {target} p.yaml", p=with_tests(f"{READ}, expect: allow"), q="")
    assert result.exit_code == 2
    assert Path("q.yaml").read_text().startswith("version")


def test_a_tests_body_is_text_or_typed_json(run):
    text = """allow:
- {hosts: a.test, paths: /json, headers: {content-type: application/json}}
- {hosts: a.test, paths: /text, when: 'request.json == 12 && !("content-type" in request.headers)'}
tests:
- request: post https://a.test/json
  body: {a: true, b: "1", c: "${x}"}
  expect: allow
  sends: {json.a: true, json.b: "1", json.c: "${x}"}
- {name: text, request: POST https://a.test/text, body: 12, expect: allow}"""
    assert run("test p.yaml --junit r.xml", p=text).exit_code == 0
    cases = ElementTree.parse("r.xml").iter("testcase")
    found = [(case.get("name"), case.get("line")) for case in cases]
    assert found == [("POST https://a.test/json", "6"), ("text", "10")]
