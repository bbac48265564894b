import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.formats.body import Body
from gateway.core.values import Limits
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load_template
from tests.policy.kit import quick, request, save

ANY = "params: {x: {pattern: '.*'}}\n"
PLAIN = "params: {x: {}}\n"


def template(text, limits=None):
    data = f"version: 1\n{text}".encode()
    return load_template(Path("/etc/p.yaml"), limits or Limits(), lambda *_: data)


def source(text):
    return f"credentials: {{key: {{hosts: a.test, source: {text}}}}}"


def refusal(text, tenant="default", **params):
    loaded = template(text)
    with pytest.raises(PolicyError) as caught:
        loaded.bind(params, tenant)
    return str(caught.value)


def test_each_binding_has_its_own_values():
    loaded = template("""
params: {repo: {}, host: {default: a.test}}
credentials: {key: {hosts: '${host}', source: {file: 'keys/${tenant}'}}}
allow: {hosts: '${host}', paths: '/${tenant}/${repo}/**', credential: key}""")
    one, two = loaded.bind({"repo": "shop"}, "acme"), loaded.bind({"repo": "b", "host": "b.test"})
    assert one.decide(request("/acme/shop/x")).credential == "key"
    assert not one.decide(request("/acme/b")).allowed
    assert two.decide(request("https://b.test/default/b")).allowed
    assert one.credentials["key"].source.path == Path("/etc/keys/acme")
    assert one.params == {"repo": "shop", "host": "a.test"}


def test_rules_with_and_without_parameters_keep_their_order_and_the_fixed_are_shared():
    loaded = template(f"""{PLAIN}allow:
- {{hosts: a.test, paths: /1}}
- {{hosts: '*.test', paths: ['/${{x}}', /1, /3]}}
- {{hosts: a.test}}""")
    one, two = loaded.bind({"x": "2"}), loaded.bind({"x": "4"})
    rules = [one.decide(request(f"/{n}")).rule for n in (1, 2, 3, 4)]
    assert rules == ["allow[0]", "allow[1]", "allow[1]", "allow[2]"]
    assert [a is b for a, b in zip(one.allow, two.allow, strict=True)] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "value", "words"),
    [
        *(
            (PLAIN + "allow: {hosts: a.test, paths: '/${x}'}", value, "does not fit")
            for value in ["a/b", "*", "", ".", "..", "a%2Fb", "a\n", "a b", "x" * 1025]
        ),
        (ANY + "allow: {hosts: a.test, paths: '/${x}'}", "a/%2e%2e/b", "never a . or .."),
        (ANY + "allow: {hosts: '${x}'}", "%" + "25" * 9 + "2e", "cannot be told from a . or .."),
        (ANY + "allow: {hosts: a.test, paths: '/..${x}'}", "", "always refused"),
        (ANY + "allow: {hosts: a.test, paths: '/*${x}*'}", "", "would make **"),
        *(
            (f"{ANY}allow: {{hosts: a.test, {keys}}}", "a*", "is a literal")
            for keys in [
                "paths: '/${x}'",
                "query: {a: '${x}'}",
                "headers: {a: '${x}'}",
                "git: {repos: 'a/${x}'}",
                "git: {push: 'refs/heads/${x}'}",
                "graphql: {fields: '${x}'}",
                "unless: {mcp: {tools: '${x}'}}",
                "mcp: {methods: '${x}'}",
            ]
        ),
        (ANY + "allow: {hosts: '${x}'}", "**", "is a literal"),
        (ANY + "allow: {hosts: '${x}'}", "a.test/b", "no path"),
        (PLAIN + "allow: {hosts: '${x}'}", "a.test:1", "does not fit"),
        (PLAIN + "allow: {hosts: '${x}.a.test'}", "b.c", "may hold a dot only if"),
        (PLAIN + "allow: {hosts: 'api${x}'}", ".b.test", "may hold a dot only if"),
        (ANY + "allow: {hosts: '${x}.a.test'}", "http://b", "no : or /"),
        (ANY + "allow: {hosts: 'a.${x}'}", "test:22", "no : or /"),
        (ANY + "allow: {hosts: '${x}.a.test'}", "b\u3002c", "ASCII"),
        (ANY + "allow: {hosts: '${x}', paths: /a}", "tcp://a.test:1", "takes no `paths`"),
        (ANY + source("{file: '/keys/..${x}/a'}"), "", "may not make a . or .."),
        (PLAIN + source("{env: 'KEY_${x}'}"), "a-b", "a variable's name"),
        (PLAIN + source("{env: '${x}'}") + "\nsandbox: {env: A}", "A", "may not have it"),
        (PLAIN + source("{env: A}") + "\nallow: {hosts: '${x}', credential: key}", "b", "within"),
        (
            PLAIN + "credentials: {key: {hosts: '${x}', source: {env: A}}}\n"
            "allow: {hosts: a.test, credential: key}",
            "b.test",
            "not within",
        ),
        ("params: {x: {pattern: 'a|b'}}\nallow: {hosts: '${x}'}", "ab", "matches the pattern"),
        ("params: {x: {pattern: '(a+)+b'}}\nallow: {hosts: '${x}'}", "a" * 999, "the pattern"),
        (PLAIN + "allow: {hosts: a.test}", "a", "nothing uses the parameter"),
    ],
)
def test_a_value_that_would_say_more_than_its_author_meant_is_refused(text, value, words):
    assert words in refusal(text, x=value)


def test_missing_and_unknown_parameters_are_reported_together():
    text = "params: {repo: {description: its name}}\nallow: {hosts: '${repo}.${tenant}.test'}"
    assert refusal(text, tenant="a/b", rep="x").split("\n") == [
        "/etc/p.yaml:1:1: 'a/b' does not fit ${tenant}: "
        "name the tenant with letters, digits, . _ and - only, and not . or ..",
        "/etc/p.yaml:2:1: there is no parameter 'rep': did you mean 'repo'?",
        "/etc/p.yaml:2:10: the parameter 'repo' (its name) is missing: give --param repo=VALUE",
    ]


@pytest.mark.parametrize(
    ("host", "value", "url"),
    [
        ("${x}", "http://a.test:8080", "http://a.test:8080/"),
        ("http://${x}", "a.test:81", "http://a.test:81/"),
        ("a.test:${x}", "8443", "https://a.test:8443/"),
        ("${x}://a.test", "http", "http://a.test/"),
        ("${x}.test", "a.b", "https://a.b.test/"),
    ],
)
def test_a_host_takes_what_the_pattern_allows(host, value, url):
    policy = template(f"{ANY}allow: {{hosts: '{host}'}}").bind({"x": value})
    assert policy.decide(request(url)).allowed


LITERAL = template(ANY + "allow: {hosts: '${x}.a.test', paths: '/r/${x}/**'}")


@quick
@given(st.lists(st.sampled_from([*"ab.*/:%\\;@$", "**", "%2e", "${x}", "http://"]), max_size=4))
def test_a_value_is_refused_or_allows_only_itself(pieces):
    value = "".join(pieces)
    try:
        policy = LITERAL.bind({"x": value})
    except PolicyError:
        return
    assert policy.decide(request(f"https://{value}.a.test/r/{value}")).allowed
    assert not policy.decide(request(f"https://z.a.test/r/{value}")).allowed
    assert not policy.decide(request(f"https://{value}.a.test/r/z")).allowed


def test_a_blank_in_a_value_or_after_two_dollars_stays_text():
    text = ANY + "allow: {hosts: a.test, headers: {a: '${x}', b: '$${x}'}}"
    policy = template(text).bind({"x": "${tenant}"})
    assert policy.decide(request("/", headers=["a: ${tenant}", "b: ${x}"])).allowed


def test_narrowed_values_have_their_types_and_a_parameters_stays_text():
    policy = template(f"""{PLAIN}allow:
  hosts: a.test
  when: request.json.n > int(params.x) && "${{tenant}}" == "default"
  narrow:
    set: {{json.a: [true, "true", 8192, null, 1.5, 010, no], json.b: {{c: "${{x}}"}}}}
    max: {{json.n: "${{x}}"}}
  record: json.n""").bind({"x": "5"})
    sent = request("/", "POST", ["content-type: application/json"])
    decision = policy.decide(sent, Body(sent, b'{"n": 9}'))
    expected = {"n": 5, "a": [True, "true", 8192, None, 1.5, "010", "no"], "b": {"c": "5"}}
    assert json.dumps(json.loads(decision.narrowed.body)) == json.dumps(expected)
    assert decision.details["recorded"] == {"json.n": 5}


def test_long_values_cannot_swell_a_policy_past_its_limit():
    loaded = template(
        f"{PLAIN}allow: {{hosts: a.test, paths: '/{'${x}' * 99}'}}", Limits(policy_size=9999)
    )
    assert loaded.bind({"x": "a"}).allow
    with pytest.raises(PolicyError, match="larger than 9999 bytes"):
        loaded.bind({"x": "a" * 200})


@pytest.mark.parametrize(
    "text",
    [
        PLAIN + "allow: {hosts: 'a.test:${x}'}",
        ANY + "allow: {hosts: a.test, private: '${x}'}",
        "params: {x: {pattern: '[a-z0-9-]+\\.corp\\.test'}}\nallow: {hosts: '${x}'}",
        "params: {x: {pattern: '(C|D)\\d{8}[^a-z]\\W?'}}\nallow: {hosts: a.test, paths: '/${x}'}",
    ],
)
def test_example_values_bind(text):
    loaded = template(text)
    assert loaded.bind(loaded.example_params()).params["x"]


def _template(directory, **files):
    return load_template(save(directory, **files))


def test_given_value_replaces_the_default_where_no_other_parameter_stands(tmp_path):
    text = """
params: {closed: {default: x}}
allow: {hosts: a.test}
deny: {hosts: a.test, paths: "/${closed}"}
"""
    loaded = _template(tmp_path, p=text)
    for params, closed in (({"closed": "y"}, "/y"), ({}, "/x")):
        policy = loaded.bind(params)
        assert [p for p in ("/x", "/y") if not policy.decide(request(p)).allowed] == [closed]


def test_rule_is_checked_against_the_hosts_that_replace_a_credentials_default(tmp_path):
    text = """
params: {host: {default: a.test}}
credentials: {key: {hosts: "${host}", source: {env: KEY}}}
allow: {hosts: a.test, credential: key}
"""
    with pytest.raises(PolicyError, match="not within the hosts"):
        _template(tmp_path, p=text).bind({"host": "b.test"})


def test_wildcard_is_taken_only_if_each_parameter_that_passes_it_on_says_so(tmp_path):
    inner = "params: {x: {wildcard: true}}\nallow: {hosts: a.test, paths: '/a/${x}'}"
    outer = "params: {x: %s}\ninclude: ./inner.yaml"
    loaded = _template(tmp_path, p=outer % "{wildcard: true}", inner=inner)
    assert loaded.bind({"x": "*"}).decide(request("/a/b")).allowed
    assert not loaded.bind({"x": "*"}).decide(request("/a/b/c")).allowed
    for value in ("**", "b*"):
        with pytest.raises(PolicyError, match="does not fit"):
            loaded.bind({"x": value})
    with pytest.raises(PolicyError, match="is a literal"):
        _template(tmp_path, p=outer % "{pattern: '.*'}").bind({"x": "*"})
