from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from gateway.core.values import Limits
from gateway.policy.eval.credential import Basic, Bearer, FileSource, Header, Placeholder, Query
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load, parse
from gateway.policy.load.schema.policy import PolicySpec
from gateway.policy.load.schema.validation import Context
from tests.policy.kit import policy_of, problems_of, quick, request


def rule(keys):
    return f"allow: {{hosts: a.test, {keys}}}"


def credential(keys, hosts="a.test"):
    return f"credentials: {{key: {{hosts: '{hosts}', source: {{env: KEY}}, {keys}}}}}\n"


def test_every_problem_is_reported_at_once_with_its_place():
    assert problems_of("""\
credentials:
  key: {hosts: a.test, source: {env: KEY}}
allow:
  - hosts: [a.test, b.test]
    method: GET
    credential: key
  - hosts: a.test
    hosts: b.test
    credential: kye
  - paths: [/ok, x]
denny: []""") == [
        "p.yaml:5:21: 'b.test' is not within the hosts of the credential 'key': add it there, "
        "with the same scheme and port, or give it a rule of its own",
        "p.yaml:6:5: unknown key 'method': did you mean 'methods'?",
        "p.yaml:9:5: repeated key 'hosts', first on line 8: make the two one",
        "p.yaml:10:17: no credential is 'kye': did you mean 'key'?",
        "p.yaml:11:5: 'hosts' is missing: add it",
        "p.yaml:11:18: 'x': a path starts with /; \"/**\" is any path",
        "p.yaml:12:1: unknown key 'denny': did you mean 'deny'?",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("allow:\n- hosts: [*.a.test]", "in quotes"),
        ("allow:\n- hosts: **", "in quotes"),
        (rule("query: {a: *x}"), "in quotes"),
        (rule("paths: [/a/${b}/c]"), "in quotes"),
        ("allow:\n- hosts: a.test\n  when: !has(x) && y", "in quotes"),
        (rule("query: {a: !x y}"), "in quotes"),
        (credential("inject: {header: x, format: t {secret}}"), "in quotes"),
        ("allow:\n\t- hosts: a.test", "not tabs"),
        ("---\nallow: []", "one YAML document"),
        ("name: a\x00", "U+0000"),
        (rule("paths: '/${repo}'"), "no parameter is 'repo': declare it"),
        (rule("paths: '/${tenat}'"), "did you mean 'tenant'?"),
        (rule("paths: '/${a-b}'"), "write a parameter as ${name}"),
        (rule("paths: 'repos/${tenant}'"), "a path starts with /"),
        (rule("query: {'${tenant}': b}"), "cannot stand here"),
        (rule("when: params.x == 'a'"), "no parameter x"),
        (rule("when: 'request.jsn.a'"), "did you mean json"),
        (rule("git: {repo: a/b}"), "did you mean 'repos'"),
        (rule("git: {push: [refs/heads/a, main]}"), "2:51: 'main': `push` takes whole refs"),
        (rule("unless: {graphql: {operations: read}}"), "query, mutation and subscription"),
        (rule("narrow: {}"), "empty list"),
        (rule("narrow: {max: {json.n: many}}"), "expected a number"),
        (rule("narrow: {set: {draft: true}}"), "json.draft"),
        (rule("narrow: {set: {json.a: 1}, remove: json.a}"), "undo each other"),
        (rule("record: headers.cookie"), "never recorded"),
        ("deny: {hosts: a.test, record: json.a}", "only an allow rule takes it"),
        (rule("quiet: true"), "in an allow rule: only a deny rule takes it"),
        (rule("wait: 5s"), "in an allow rule: only a require_approval rule takes it"),
        (rule("name: 'guardrails:x'"), "only the guardrails' rules"),
        ("sources: {env: A, hosts: a.test}", "only guardrails have `sources`"),
        ("params: {a: }", "write {} for a parameter"),
        ("params: {a: {patern: x}}", "did you mean 'pattern'"),
        ("params: {tenant: {}}", "built in"),
        ("params: {a: {pattern: '(?=a)b'}}", "no look-around"),
        ("params: {a: {default: x/y}}", "does not fit ${a}"),
        ("params: {a: {default: '${b}'}, b: {}}", "move b above a"),
        ("params: {" + "".join(f"p{n}: {{}}," for n in range(257)) + "}", "at most 256"),
        ("tests: {request: 'https://a.test/', expect: allow}", "a method and a URL"),
        ("tests: {request: 'GET https://a.test/', expect: denied}", "did you mean 'deny'"),
        *(
            (f"allow: {{hosts: 'tcp://${{tenant}}:1', {keys}}}", "takes no")
            for keys in ["git: {}", "graphql: {}", "mcp: {}", "when: 'true'", "record: query.a"]
        ),
        ("allow: {hosts: 'tls://a.test:1', narrow: {remove: query.a}}", "takes no `narrow`"),
        (rule("query: {<<: {a: b}}"), "merge keys"),
        *((rule(f"{key}: []"), "empty list") for key in ["methods", "paths", "unless"]),
        *((rule(f"{key}: {{}}"), "empty list") for key in ["query", "headers", "unless"]),
        *((rule(f"{key}: {{a: []}}"), "empty list") for key in ["query", "headers"]),
        ("allow: {hosts: []}", "empty list"),
        (rule("methods: "), "no value"),
        (rule("query: {a: null}"), "no value"),
        ("deny:", "no value"),
        ("allow: [a.test]", "`key: value` pairs"),
        (rule("websocket: yes"), "true or false"),
        (rule("methods: '*'"), "leave `methods` out"),
        (rule("methods: connect"), "raw tunnel"),
        (rule("paths: '/a?b'"), "use `query`"),
        (rule("paths: '/a/{id}'"), "use *"),
        ("deny:\n  hosts: a.test\n  paths: /a, /b", "several paths as a list"),
        (rule("paths: /admin\u200b"), "invisible character"),
        ("name:\xa0x\nallow: []", "no-break space"),
        (rule("paths: /a**"), "whole segment"),
        (rule("paths: /a/../b"), "always refused"),
        (rule("headers: {Host: x}"), "belong to the gateway"),
        (rule("query: {'a*': x}"), "no wildcard"),
        (rule("query: {'*': x}"), "takes only []"),
        (rule("unless: {query: {'*': []}}"), "any added key"),
        ("deny: {hosts: a.test, query: {'*': []}}", "any added key"),
        ("deny: {hosts: a.test, credential: x}", "unknown key 'credential'"),
        (rule("private: 10.0.0.1/8"), "write 10.0.0.0/8"),
        (rule("name: x") + "\ndeny: {hosts: a.test, name: x}", "another rule is named"),
        ("allow: {hosts: '*'}", "a wildcard is"),
        ("allow: {hosts: a.test/x}", "no path"),
        ("allow: {hosts: 'wss://a.test'}", "websocket: true"),
        ("allow: {hosts: 'tcp://a.test'}", "needs a port"),
        ("allow: {hosts: '010.0.0.1'}", "four decimal numbers"),
        ("allow: {hosts: 'tls://a.test:1', paths: /a}", "takes no `paths`"),
        ("allow: {hosts: 'tls://a.test:1', unless: {methods: GET}}", "takes no `methods`"),
        (credential("") + "allow: {hosts: 'tls://a.test:443', credential: key}", "takes no"),
        (credential("", "tcp://a.test:1"), "takes no credential"),
        (credential("") + "allow: {hosts: 'http://a.test', credential: key}", "not within"),
        (credential("", "*.test") + "allow: {hosts: '**.test', credential: key}", "not within"),
        (credential("") + rule("credential: key, anonymous: false"), "take one out"),
        *(
            (credential(f"inject: {{header: {name}}}"), "name another header")
            for name in ["Host", "content_length", "Connection", "Proxy-Authorization"]
        ),
        (credential("inject: {header: x, format: token}"), "{secret} in it once"),
        (credential('inject: {header: x, format: "{secret}\\r\\nx: y"}'), "line break"),
        (credential("inject: {header: x, query: y}"), "write one of"),
        (credential("inject: {heder: x}"), "did you mean 'header'"),
        ("credentials: {key: {hosts: a.test, source: {env: A, file: b}}}", "a source is one of"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, words):
    assert words in "\n".join(problems_of(text))


@pytest.mark.parametrize(
    "secret", ["sk-live-123", "ghp_abcdef123456", "k9Xq2" * 8, "AKIA" + "Z" * 16]
)
def test_a_secret_pasted_into_the_policy_is_refused_and_not_quoted_back(secret):
    [problem] = problems_of(f"credentials: {{key: {{hosts: a.test, source: {{env: {secret}}}}}}}")
    assert secret[:7] not in problem


@pytest.mark.parametrize("source", ["{file: %s}", "{%s}", "%s"])
def test_a_token_elsewhere_in_a_source_is_not_quoted_back_either(source):
    text = f"credentials: {{key: {{hosts: a.test, source: {source % 'ghp_abcdef123456'}}}}}"
    assert "abcdef" not in "".join(problems_of(text))


@pytest.mark.parametrize("name", ["npm_config_token", "hf_token", "S3_KEY_2024", "githubToken2"])
def test_a_variables_name_is_not_taken_for_a_secret(name):
    text = f"credentials: {{key: {{hosts: a.test, source: {{env: {name}}}}}}}"
    assert policy_of(text).credentials["key"].source.name == name


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"# nothing\n", "1:1: the file is empty"),
        (b"```yaml\nversion: 1\n```", "Markdown fence"),
        (b"allow: []", "1:1: 'version' is missing"),
        (b"version: 2", "1:10: '2': this gateway reads only"),
        (b"version: 1\nname: caf\xe9", "2:10: this is not UTF-8"),
    ],
)
def test_a_file_that_is_no_policy_is_refused(data, words):
    with pytest.raises(PolicyError, match=words):
        parse(data, Path("p.yaml"))


@pytest.mark.parametrize("word", ["on", "no", "010", "1:30", "1.10", "0x1F", "2024-01-01", "1_0"])
def test_a_value_is_the_text_that_was_written(word):
    policy = policy_of(f"allow:\n  hosts: a.test\n  query:\n    {word}: {word}")
    assert policy.decide(request(f"/?{word}={word}")).allowed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_loads_the_same_however_it_was_saved(encoding, line_end):
    text = "version: 1\nallow:\n- hosts: a.test\n  paths: /café\n"
    policy = parse(f"\ufeff{text}".replace("\n", line_end).encode(encoding), Path("team.yaml"))
    assert (policy.name, policy.digest) == ("team", parse(text.encode(), Path("x")).digest)
    assert policy.decide(request("/caf%C3%A9")).allowed


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_in_another_encoding_is_refused_with_the_fix(encoding):
    with pytest.raises(PolicyError, match="save the file as UTF-8"):
        parse("version: 1 # café\n".encode(encoding), Path("team.yaml"))


def test_aliases_work():
    policy = policy_of("allow: {hosts: &all [a.test]}\ndeny: {hosts: *all, methods: PUT}")
    assert policy.decide(request("/", "PUT")).rule == "deny[0]"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "larger",
        ),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]", "larger"),
        ("a: " + "[" * 200_000, "nested"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "nested"),
        ("a: &a [*a]", "no anchor"),
    ],
    ids=["many values", "many bytes", "deep", "deep by aliases", "cycle"],
)
def test_a_bomb_is_refused(text, words):
    [problem] = problems_of(text)
    assert words in problem


def test_validation_stops_once_there_are_more_problems_than_can_be_shown():
    budget = Context(left=3)
    with pytest.raises(ValidationError) as caught:
        PolicySpec.model_validate({"version": "1", "allow": ["x"] * 50}, context=budget)
    assert caught.value.error_count() == 3
    problems = problems_of("allow:\n" + "- {hosts: a.test, unless: {hosts: '*'}}\n" * 1000)
    assert len(problems) == 201
    assert "there are more problems" in problems[-1]


def test_an_oversized_or_missing_file_is_refused(tmp_path):
    path = tmp_path / "p.yaml"
    with pytest.raises(PolicyError, match="cannot read the file"):
        load(path)
    path.write_text("version: 1\n#" + "x" * 100)
    with pytest.raises(PolicyError, match="larger than 100 bytes"):
        load(path, Limits(policy_size=100))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bearer", Bearer()),
        ("{header: x-key}", Header("x-key")),
        ("{header: x-key, format: 't {secret}'}", Header("x-key", "t {secret}")),
        ("{basic: me}", Basic("me")),
        ("{query: key}", Query("key")),
    ],
)
def test_each_injection_loads(text, expected):
    key = policy_of(credential(f"inject: {text}, placeholder: {{env: A}}")).credentials["key"]
    assert (key.inject, key.placeholder) == (expected, Placeholder(("A",)))


def test_a_relative_secret_starts_beside_the_link_and_not_at_its_target(tmp_path, monkeypatch):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/p.yaml").write_text(
        "version: 1\ncredentials: {key: {hosts: a.test, source: {file: token}}}"
    )
    (tmp_path / "p.yaml").symlink_to("v1/p.yaml")
    (tmp_path / "token").symlink_to("v1/token")
    monkeypatch.chdir(tmp_path)
    assert load(Path("p.yaml")).credentials["key"].source == FileSource(tmp_path / "token")


WORDS = st.sampled_from(
    [
        "hosts",
        "methods",
        "paths",
        "query",
        "headers",
        "unless",
        "credential",
        "name",
        "source",
        "env",
        "inject",
        "header",
        "format",
        "placeholder",
        "private",
        "a.test",
        "*",
        "**",
        "/a",
        "bearer",
        "[key]",
        *("git", "graphql", "mcp", "when", "narrow", "set", "max", "record", "repos", "tools"),
        *("use", "with", "default", "pattern", "${tenant}", "${hosts}", "json.a", "body"),
    ]
)
VALUES = st.recursive(
    st.one_of(st.none(), WORDS, st.text(max_size=3)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


@quick
@given(st.dictionaries(WORDS, VALUES, max_size=3))
def test_any_shape_of_mistake_is_a_problem_with_a_place(keys):
    section = {"hosts": "a.test", **keys}
    named = {"credentials": {"k": section}, "params": {"hosts": keys}}
    listed = dict.fromkeys(["include", "tests", "sources"], keys)
    text = yaml.safe_dump({"allow": section, "deny": [section], **named, **listed})
    for problem in problems_of(text + "mistake: 1"):
        assert 1 <= int(problem.split(":")[1]) <= text.count("\n") + 2
