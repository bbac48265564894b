import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.eval.globs import PathPattern, path_views
from gateway.policy.tools.check.restrictions import paths_overlap
from tests.policy.kit import quick

CAP = "narrow: {max: {json.max_tokens: 4096}}"
MESSAGES = "hosts: api.anthropic.com, methods: POST, paths: /v1/messages"
WHEN = "when: request.json.a == 1"


@pytest.fixture
def found(run):
    def found(text, **files):
        rows = run("check p.yaml --format json", p=text, **files).stdout.splitlines()
        return [(row["code"], row["file"], row["line"]) for row in map(json.loads, rows)]

    return found


@pytest.mark.parametrize("cap", [CAP, "when: request.json.max_tokens <= 4096"])
def test_an_own_rule_with_a_token_cap_beside_a_preset_fails_a_strict_check(run, cap):
    policy = f"include: preset:anthropic\nallow: {{name: capped, {MESSAGES}, {cap}}}"
    result = run("check p.yaml --strict", p=policy)
    assert result.exit_code == 1
    warning = result.stdout.splitlines()[0]
    assert warning.startswith("p.yaml:3:8: warning: capped lets out requests that anthropic/")
    assert "without its `model`" in warning
    assert warning.endswith("on the include [hidden_restriction]")


def test_the_same_cap_on_the_include_is_clean_and_is_explained_and_tested(run):
    policy = f"""include: {{use: "preset:anthropic", {CAP}, limits: {{requests: 100}}}}
tests:
  - request: POST https://api.anthropic.com/v1/messages
    body: {{model: m, messages: [], max_tokens: 64000}}
    expect: allow
    sends: {{json.max_tokens: 4096}}"""
    assert run("check p.yaml --strict", p=policy).exit_code == 0
    assert run("test p.yaml").exit_code == 0
    asked = "explain p.yaml POST https://api.anthropic.com/v1/messages --format json --body"
    row = json.loads(run(asked, '{"model": "m", "messages": []}').stdout)
    assert json.loads(row["narrowed"]["body"])["max_tokens"] == 4096


def test_a_parameter_in_an_includes_cap_needs_no_value_for_a_check(found):
    cap = 'narrow: {max: {json.max_tokens: "${most}"}}'
    assert found(f'params: {{most: {{}}}}\ninclude: {{use: "preset:anthropic", {cap}}}') == []


@pytest.mark.parametrize(
    ("own", "included", "warns"),
    [
        ("", WHEN, True),
        ("when: request.json.b == 1", WHEN, True),
        (f"{WHEN} && request.json.b == 1", WHEN, False),
        ("", "", False),
        ("", "query: {'*': []}", True),
        ("", "mcp: {tools: a}", True),
        ("mcp: {tools: b}", "mcp: {tools: a}, limits: {requests: 1}", False),
        ("model: {server_tools: web_search}", "model: {}", False),
        ("model: {}", "model: {names: small}", True),
        ("", CAP, True),
        ("narrow: {max: {json.max_tokens: 9000}}", CAP, True),
        ("narrow: {max: {json.max_tokens: 64}}", CAP, False),
        ("limits: {requests: 6}", "limits: {requests: 5}", True),
        ("limits: {requests: 4}", "limits: {requests: 5}", False),
        ("limits: {requests: 4}", "limits: {requests: 5, per: tenant}", True),
        ("limits: {rate: 2/s}", "limits: {rate: 60/min}", True),
        ("", "once: 1h", True),
        ("methods: GET", f"methods: POST, {WHEN}", False),
        ("unless: {methods: POST}", f"methods: POST, {WHEN}", False),
        ("unless: {methods: PUT}", f"methods: POST, {WHEN}", True),
    ],
)
def test_an_own_rule_is_reported_if_it_lacks_what_an_included_one_has(found, own, included, warns):
    rows = found(
        f"include: b.yaml\nallow: {{hosts: '*.test', paths: /v1/messages, {own}}}",
        b=f"allow: {{hosts: a.test, paths: '/v1/*', {included}}}",
    )
    assert rows == [("hidden_restriction", "p.yaml", 3)] * warns


@pytest.mark.parametrize(
    ("own", "warns"),
    [("paths: /v1/messages", True), ("paths: /v1/files", False), ("methods: GET", False)],
)
def test_a_model_rule_with_no_paths_is_there_for_model_calls_only(found, own, warns):
    policy = f"include: b.yaml\nallow: {{hosts: a.test, {own}}}"
    assert len(found(policy, b="allow: {hosts: a.test, model: {}}")) == warns


@pytest.mark.parametrize(("strict", "warns"), [(WHEN, True), (CAP, False)])
def test_a_later_rule_gets_around_a_condition_but_not_a_cap(found, strict, warns):
    rows = found(
        "include: [b.yaml, c.yaml]",
        b=f"allow: {{hosts: a.test, paths: /a, {strict}}}",
        c="allow: {hosts: a.test}",
    )
    assert rows == [("hidden_restriction", "c.yaml", 2)] * warns


def test_an_own_rule_that_gets_around_an_includes_budget_is_reported(found):
    include = 'include: {use: "preset:anthropic", limits: {requests: 100}}'
    rows = found(f"{include}\nallow: {{{MESSAGES}, model: {{server_tools: web_search}}}}")
    assert rows == [("hidden_restriction", "p.yaml", 3)]


def test_an_include_whose_cap_an_earlier_preset_gets_around_is_reported(found):
    rows = found(
        "credentials: {key: {hosts: api.anthropic.com, source: {env: KEY}}}\ninclude:\n"
        '- {use: "preset:anthropic", with: {credential: key}}\n'
        f'- {{use: "preset:anthropic", {CAP}}}'
    )
    assert rows == [("hidden_restriction", "p.yaml", 5)]


SEGMENTS = st.lists(
    st.sampled_from(["a", "b", "ab", "*", "a*", "*b", "**"]), min_size=1, max_size=2
)
PATHS = [
    path_views("/" + "/".join(segments))
    for length in (1, 2, 3, 4)
    for segments in product(["a", "b", "ab"], repeat=length)
]


@quick
@given(SEGMENTS, SEGMENTS)
def test_two_patterns_overlap_if_some_path_matches_both(first, second):
    one, other = (PathPattern("/" + "/".join(each)) for each in (first, second))
    assert paths_overlap(one, other) == any(
        one.matches_all(p) and other.matches_all(p) for p in PATHS
    )


@pytest.mark.parametrize(
    "policy",
    [
        "allow: [{hosts: a.test, model: {names: a}}, {hosts: a.test, model: {names: b}}]",
        "allow: {hosts: a.test}\ndeny: {hosts: a.test, model: {names: a}}",
    ],
)
def test_a_rule_for_some_models_neither_hides_nor_cancels_others(found, policy):
    assert found(policy) == []
