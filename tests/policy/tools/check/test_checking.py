import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.eval.globs import PathPattern, path_views
from gateway.policy.tools.check.findings import Code
from gateway.policy.tools.check.overlap import includes_path

TYPO = "allow: {hosts: a.test, methods: DELTE}"
WITH_PARAMS = """\
params: {owner: {}, other: {}}
allow:
  - {hosts: a.test, paths: "/${owner}/**"}
  - {hosts: a.test, paths: "/${other}/**"}
"""


@pytest.fixture
def found(run):
    def found(text, *options, **files):
        result = run("check p.yaml --format json", *options, p=text, **files)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return found


@pytest.fixture
def codes(found):
    return lambda *args, **files: [row["code"] for row in found(*args, **files)]


def rule(keys):
    return "{" + ("" if "hosts" in keys else "hosts: a.test, ") + keys + "}"


@pytest.mark.parametrize(
    ("first", "second", "hidden"),
    [
        ("", "methods: GET", True),
        ("methods: GET", "methods: HEAD", True),
        ("methods: GET", "", False),
        ('hosts: "*.test"', "", True),
        ('hosts: "*.test"', 'hosts: "**.test"', False),
        ("", "hosts: [a.test, b.test]", False),
        ("paths: /a/*/c/**", "paths: [/a/b/c, /a/*/c/*.txt]", True),
        ("paths: /a/*", "paths: /a/**", False),
        ("", "websocket: true", False),
        ("unless: {paths: /a}", "", False),
        ("query: {a: b}", "", False),
        ("has_body: false", "", False),
        ("paths: /a", "paths: /a, ignore_case: true", False),
        ("", "paths: /a, ignore_case: true", True),
        ("", "git: {repos: a/b}", True),
        ("git: {repos: a/b}", "git: {repos: a/c}", False),
        ("paths: /g, graphql: {operations: query}", "paths: /g", False),
        ("paths: /m, mcp: {tools: a}", "paths: /m, mcp: {tools: a}", True),
        ("when: request.json.a == 1", "", False),
        ("when: request.json.a == 1", "when: request.json.a == 1", True),
    ],
)
def test_a_rule_is_hidden_only_if_an_earlier_one_takes_all_it_would(codes, first, second, hidden):
    policy = f"allow: [{rule(first)}, {rule(second)}]"
    assert codes(policy, "--ignore", "unjudged_push") == ["hidden_rule"] * hidden


@pytest.mark.parametrize(
    ("deny", "allow", "cancelled"),
    [
        ("", 'hosts: "http://a.test:81"', True),
        ('hosts: "**"', 'hosts: ["*.a.test", 192.0.2.1]', True),
        ('hosts: "*.test"', 'hosts: "**.test"', False),
        ("hosts: x.a.test", 'hosts: "*.a.test"', False),
        ('hosts: "http://a.test"', "", False),
        ("paths: /admin/**", "paths: /admin/health", True),
        ("paths: /admin/**", "", False),
        ("has_body: true", "", False),
        ("unless: {methods: GET}", "methods: POST", True),
        ("unless: {methods: GET}", "methods: [GET, POST]", False),
        ("unless: {paths: /a}", "", False),
        ("git: {repos: a/b, push: refs/heads/x}", "git: {repos: a/b, push: refs/heads/x}", False),
        ("methods: DELETE", 'hosts: "tls://a.test:443"', True),
        ('hosts: "**", unless: {hosts: "tls://a.test:443"}', 'hosts: "tls://a.test:443"', False),
    ],
)
def test_a_rule_is_cancelled_only_if_a_deny_rule_refuses_all_of_it(codes, deny, allow, cancelled):
    assert codes(f"allow: {rule(allow)}\ndeny: {rule(deny)}") == ["cancelled_rule"] * cancelled


def paths_of(*segments):
    return st.lists(st.sampled_from(segments), min_size=1, max_size=4).map(
        lambda parts: "/" + "/".join(parts)
    )


PATTERNS = paths_of("a", "*", "a*", "**")


@given(PATTERNS, PATTERNS, st.lists(paths_of("a", "b", "ab"), min_size=10))
def test_a_pattern_that_includes_another_matches_all_its_paths(outer, inner, paths):
    assert includes_path(PathPattern(inner), inner)
    if includes_path(PathPattern(outer), inner):
        for path in map(path_views, paths):
            assert PathPattern(outer).matches_all(path) >= PathPattern(inner).matches_all(path)


def test_a_hidden_rule_in_an_include_is_reported_there_and_once(run):
    own = "include: ./base.yaml\nallow: {name: wide, hosts: a.test}"
    base = "allow:\n  - {hosts: a.test, methods: GET}"
    result = run("check p.yaml p.yaml", p=own, base=base)
    assert result.stdout.count("base.yaml:3:5: warning: base/allow[0] never applies") == 1


def test_a_rule_that_hides_a_presets_is_the_one_reported(found):
    rows = found("include: preset:anthropic\nallow: {hosts: api.anthropic.com}")
    assert {(row["code"], row["file"], row["line"]) for row in rows} == {
        ("hidden_rule", "p.yaml", 3)
    }


def test_the_guardrails_cancel_rules_too(found):
    [row] = found("allow: {hosts: a.test}", "--guardrails", "g.yaml", g="deny: {hosts: a.test}")
    assert (row["code"], row["file"]) == ("cancelled_rule", "p.yaml")
    assert "in g.yaml" in row["message"]


def test_credentials_are_reported_if_unused_or_wild(found):
    rows = found(
        "credentials:\n"
        "  idle: {hosts: a.test, source: {env: A}}\n"
        '  wild: {hosts: [a.test, "*.b.test"], source: {env: B}}\n'
        "allow: {hosts: a.test, credential: wild}"
    )
    assert [(row["code"], row["line"], row["column"]) for row in rows] == [
        ("unused_credential", 3, 3),
        ("wildcard_credential", 4, 26),
    ]


@pytest.mark.parametrize(
    ("keys", "wide"),
    [
        ("hosts: github.com", True),
        ("hosts: github.com, methods: GET", True),
        ('hosts: "tls://github.com:443"', True),
        ("hosts: github.com, paths: /acme/**", False),
        ("hosts: github.com, git: {repos: acme/*}", False),
        ('hosts: github.com, git: {repos: "*/*"}', True),
        ("hosts: api.github.com, paths: /repos/**", True),
        ("hosts: api.github.com, paths: /repos/acme/**", False),
        ("hosts: gitlab.com, paths: /api/v4/**", True),
        ("hosts: hooks.slack.com, paths: /services/**", True),
        ("hosts: hooks.slack.com, paths: /services/T1/**", False),
        ('hosts: "**"', True),
        ('hosts: "**.dev"', True),
        ('hosts: "*.workers.dev", paths: /acme', True),
        ('hosts: "*.acme.workers.dev"', False),
        ("hosts: acme.s3.amazonaws.com", False),
        ('hosts: "*.s3.eu-west-1.amazonaws.com"', True),
        ("hosts: s3.eu-west-1.amazonaws.com", True),
        ('hosts: "**.example.com"', False),
    ],
)
def test_a_rule_is_wide_if_it_reaches_other_peoples_accounts(codes, keys, wide):
    assert codes(f"allow: {rule(keys)}") == ["public_host"] * wide


@pytest.mark.parametrize(
    ("section", "keys", "fix"),
    [
        ("deny", "methods: [GET, delte]", "did you mean DELETE?"),
        ("allow", "unless: {methods: PSOT}", "did you mean POST?"),
        ("allow", "methods: ANY", "leave `methods` out"),
        ("allow", "methods: [PROPFIND, PROPPATCH, MKCOL, PURGE, QUERY, LIST, LOCK, COPY]", None),
        ("allow", "mcp: {tools: a}", "add `paths`, such as /mcp"),
        ("deny", "graphql: {operations: mutation}", None),
        ("deny", "paths: /admin/.*", "write '/admin/**'"),
        ("allow", 'paths: "/v[0-9]+/x"', "not read as a regular expression"),
        ("allow", "paths: /users/:id/keys", "write '/users/*/keys'"),
        ("deny", "paths: /admin*", "write '/admin*/**'"),
        ("allow", "unless: {paths: /admin*}", "write '/admin*/**'"),
        ("allow", "paths: [/admin*, '/v1/m:run', /a/$metadata]", None),
        ("deny", "paths: [/admin*, /admin*/**, /**/.*, /**/id_rsa*, /a/*]", None),
    ],
)
def test_a_slip_is_reported_with_its_fix(found, section, keys, fix):
    rows = found(f"{section}: {rule(keys)}")
    assert [fix in row["message"] for row in rows] == ([True] if fix else [])


def test_parameters_need_no_values_and_given_ones_are_used(run, codes):
    assert codes(WITH_PARAMS) == []
    assert codes(WITH_PARAMS, "--param", "owner=x", "--param", "other=x") == ["hidden_rule"]
    assert codes(WITH_PARAMS, "--param", "owner=a/b") == ["invalid_policy"]
    result = run("check p.yaml --param onwer=x")
    assert (result.exit_code, "did you mean 'owner'?" in result.stderr) == (2, True)
    assert run("check p.yaml q.yaml --param owner=x", q="").exit_code == 0


@pytest.mark.parametrize("files", ["", "g.yaml", "./g.yaml p.yaml"])
def test_guardrails_are_checked_as_guardrails(run, files):
    guardrails = "sources: {env: A, hosts: a.test}\ndeny: {hosts: a.test, methods: DELTE}"
    result = run(f"check {files} --guardrails g.yaml", g=guardrails, p="")
    assert (result.exit_code, result.stdout.count("[misspelt_method]")) == (0, 1)


def test_broken_guardrails_do_not_hide_a_policys_errors(found):
    rows = found("alow: []", "--guardrails", "g.yaml", g="denny: []")
    assert [row["file"] for row in rows] == ["g.yaml", "p.yaml"]


def test_a_source_that_the_guardrails_forbid_is_an_error(codes):
    policy = "credentials: {k: {hosts: a.test, source: {env: B}}}"
    guardrails = "sources: {env: A, hosts: a.test}"
    assert "invalid_policy" in codes(policy, "--guardrails", "g.yaml", g=guardrails)


@pytest.mark.parametrize(
    ("options", "status"), [("", 0), ("--strict", 1), ("--strict --ignore misspelt_method", 0)]
)
def test_a_warning_fails_only_when_strict(run, options, status):
    assert run(f"check p.yaml {options}", p=TYPO).exit_code == status


def test_an_error_cannot_be_ignored(run):
    assert run("check p.yaml --ignore invalid_policy", p="alow: []").exit_code == 2


def test_csv_has_a_row_for_each_finding(run):
    [row] = csv.DictReader(run("check p.yaml --format csv", p=TYPO).stdout.splitlines())
    assert (row["file"], row["line"], row["level"]) == ("p.yaml", "2", "warning")


def test_sarif_places_each_finding_relative_to_the_working_directory(run):
    Path("a b.yaml").write_text('version: 1\n"[x](https://a.test)": 1\n')
    result = run("check p.yaml --format sarif", str(Path("a b.yaml").absolute()), p=TYPO)
    [log] = json.loads(result.stdout)["runs"]
    rules = log["tool"]["driver"]["rules"]
    assert [each["id"] for each in rules] == list(Code)
    warning, error = log["results"]
    assert rules[warning["ruleIndex"]]["id"] == warning["ruleId"] == "misspelt_method"
    place = error["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("a%20b.yaml", 2)
    assert r"\[x\](https" in error["message"]["text"]
    assert (result.exit_code, error["level"]) == (1, "error")


def test_sarif_of_a_clean_policy_has_an_empty_list_so_that_old_alerts_close(run):
    assert json.loads(run("check p.yaml --format sarif", p="").stdout)["runs"][0]["results"] == []


def test_rules_for_different_models_neither_hide_nor_cancel_each_other(found):
    small, large = (f"{{hosts: a.test, model: {{names: {name}}}}}" for name in ("small", "large"))
    assert not found(f"allow: [{small}, {large}]\ndeny: {{hosts: a.test, model: {{names: huge}}}}")
    assert found(f"allow: [{small}, {small}]")
