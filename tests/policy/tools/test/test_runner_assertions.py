import json

import pytest

POLICY = """\
allow:
  - {name: git, hosts: a.test, git: {repos: acme/shop, push: "refs/heads/agent/**"}}
  - name: open
    hosts: a.test
    paths: /pulls
    narrow: {set: {json.draft: true, query.n: 1}, remove: json.issue}
  - {name: chat, hosts: a.test, paths: /chat, when: request.json.model == "m"}
  - {name: ask, hosts: a.test, paths: /graphql, graphql: {operations: query}}
  - name: keys
    hosts: a.test
    paths: /keys
    when: request.json.all(key, key != "secret") && request.json.head == "hidden"
"""
SHOP = "request: POST https://a.test/acme/shop.git"
PACK = f"{SHOP}/git-receive-pack"
TYPED = f"{PACK}, headers: {{Content-Type: application/x-git-receive-pack-request}}"
OPEN = "request: POST https://a.test/pulls, body: {draft: false, issue: 1}, expect: allow"
CHAT = "request: POST https://a.test/chat, expect: deny"
ASK = "request: POST https://a.test/graphql, expect: deny"


@pytest.mark.parametrize(
    ("test", "outcome", "why"),
    [
        (f"{SHOP}, push: refs/heads/agent/x, expect: allow", "passed", ""),
        (f"{PACK}, push: refs/heads/agent/x, expect: deny", "failed", "first allow rule"),
        (f"{SHOP}, push: [refs/heads/agent/x, refs/heads/main], expect: deny", "passed", ""),
        (f"{SHOP}, push: ':refs/heads/agent/x', expect: deny", "passed", ""),
        (f"{SHOP}, push: main, expect: deny", "error", "one whole ref"),
        (f"{SHOP}, push: refs/heads/x, body: x, expect: deny", "error", "not both"),
        (f"{SHOP}/info/refs, push: refs/heads/x, expect: deny", "error", "repository's URL"),
        ("request: GET https://a.test/a/b, push: refs/heads/x, expect: deny", "error", "a POST"),
        (f"{PACK}, body: refs/heads/main, expect: deny", "failed", "under `push`"),
        (f"{SHOP}, body: refs/heads/main, expect: deny", "failed", "under `push`"),
        (f"{TYPED}, body: main, expect: deny", "failed", "under `push`"),
        (f"{TYPED}, body: main, expect: deny, unreadable: true", "passed", ""),
        (f"{CHAT}, body: '{{model: x'", "failed", "proves nothing"),
        (CHAT, "failed", "has no body"),
        (f"{CHAT}, body: {{model: x}}, headers: {{Content-Type: a/b}}", "failed", "not JSON"),
        (f"{CHAT}, body: {{model: x}}", "passed", ""),
        (f"{CHAT}, body: {{model: x}}, unreadable: true", "failed", "no unreadable body"),
        (f"{ASK}, body: {{query: 'mutation {{'}}", "failed", "proves nothing"),
        (f"{ASK}, body: {{query: 'mutation {{a}}'}}", "passed", ""),
        ("request: POST https://a.test/pulls, body: x, expect: deny", "failed", "proves nothing"),
        ("request: POST https://a.test/other, body: x, expect: deny", "passed", ""),
        (f"{OPEN}, sends: {{json.draft: true, query.n: 1, json.issue: null}}", "passed", ""),
        (f"{OPEN}, sends: {{json.draft: false}}", "failed", "sent as true"),
        (f"{OPEN}, sends: {{json.draft: 1}}", "failed", "sent as true"),
        (f"{OPEN}, sends: {{json.issue: 1}}", "failed", "sent as nothing"),
        (f"{CHAT}, sends: {{json.a: 1}}", "error", "sends nothing"),
    ],
)
def test_a_test_passes_only_on_what_it_shows(run, test, outcome, why):
    found = json.loads(run("test p.yaml --format json", p=f"{POLICY}tests: [{{{test}}}]").stdout)
    assert found["outcome"] == outcome, found
    assert why in (found["why"] or "")


def test_explain_builds_the_push(run):
    words = "explain p.yaml POST https://a.test/acme/shop.git --format json --push"
    assert run(words, "refs/heads/agent/x", p=POLICY).exit_code == 0
    details = json.loads(run(words, ":refs/heads/agent/x").stdout)["details"]
    assert details["deleted_refs"] == details["refused_refs"] == ["refs/heads/agent/x"]
    assert run(words, "main").exit_code == 2


def test_a_denial_by_when_names_the_fields_and_asks_for_no_retry(run):
    only = "allow:\n" + POLICY[POLICY.index("  - {name: chat") :]

    def told(path, *more):
        words = f"explain p.yaml POST https://a.test{path} --body"
        return run(words, '{"model": "x"}', *more, p=only).output

    assert "to hold for request.json.model" in told("/chat")
    assert "send it with Content-Type" in told("/chat", "-H", "Content-Type: a/b")
    only = "allow:\n" + POLICY[POLICY.index("  - name: keys") :]
    printed = run("explain p.yaml POST https://a.test/keys --body {}", p=only).output
    assert "clause 2 of 2 does not hold for request.json.head" in printed
    assert "hidden" not in printed


def test_param_serves_the_tests_that_lack_it(run):
    policy = """\
params: {team: {}}
allow: {hosts: a.test, paths: "/${team}"}
tests:
  - {request: GET https://a.test/red, expect: allow}
  - {request: GET https://a.test/blue, params: {team: blue}, expect: allow}"""
    assert run("test p.yaml --param team=red", p=policy).exit_code == 0
    assert run("test p.yaml --param team=blue").exit_code == 1
    assert "did you mean 'team'" in run("test p.yaml --param team=red --param tem=a").output
