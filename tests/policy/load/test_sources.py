"""Vault and the minting sources in the language, and under guardrails."""

import json
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli.main import main
from gateway.policy.eval import credential as c
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load, load_template
from tests.policy.kit import policy_of, problems_of, quick, refusal_of, save

ROLE = "arn:aws:iam::123456789012:role/agent"
KEYS = "access_key_id: {env: ID}, secret_access_key: {env: KEY}"
ANY = "params: {p: {pattern: '.*'}}\n"


def key(source, inject=None):
    inject = inject or ("aws_sigv4" if source.startswith("aws") else "bearer")
    return f"credentials: {{k: {{hosts: a.test, inject: {inject}, source: {{{source}}}}}}}"


def app(more="owner: acme", private_key="{env: PEM}"):
    return f"github_app: {{app_id: 7, private_key: {private_key}, {more}}}"


def oauth(url="https://id.test/token", more="client_secret: {env: S}"):
    return f"oauth2: {{token_url: '{url}', client_id: me, {more}}}"


def role(more):
    return f"aws: {{role_arn: '{ROLE}', {more}}}"


def vault(path):
    return f"vault: {{mount: secret, path: '{path}', key: k}}"


def session(resource):
    return role(f"session_policy: {{Statement: [{{Resource: '{resource}'}}]}}")


@pytest.fixture(scope="module")
def bound(tmp_path_factory):
    directory, templates = tmp_path_factory.mktemp("sources"), {}

    def bound(source, value):
        if source not in templates:
            templates[source] = load_template(save(directory, p=ANY + key(source)))
        return templates[source].bind({"p": value}).credentials["k"].source

    return bound


def test_nested_sources_are_built_with_their_parameters(bound):
    more = "owner: '${p}', repositories: [b, '${p}'], permissions: {issues: write, checks: read}"
    assert bound(app(more, f"{{{vault('apps/${p}')}}}"), "acme") == c.GitHubAppSource(
        "7",
        c.VaultSource("apps/acme", "k", "secret"),
        owner="acme",
        repositories=("acme", "b"),
        permissions=(("checks", "read"), ("issues", "write")),
    )
    assert bound(oauth(more="refresh_token: {env: R}, scopes: '${p}'"), "a:b") == c.OAuth2Source(
        "https://id.test/token", "me", scopes=("a:b",), refresh_token=c.EnvSource("R")
    )
    assert bound(role(KEYS + ", duration: '${p}'"), "20m") == c.AwsSource(
        c.EnvSource("ID"), c.EnvSource("KEY"), role_arn=ROLE, duration=1200
    )


def test_signing_has_a_short_and_a_long_form():
    forms = {"aws_sigv4": c.AwsSigV4(), "{aws_sigv4: {service: s3}}": c.AwsSigV4(None, "s3")}
    for written, built in forms.items():
        assert policy_of(key("aws: {}", written)).credentials["k"].inject == built


def chain(levels):
    return oauth(more=f"subject_token: {{{chain(levels - 1)}}}") if levels > 1 else "env: A"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (key(app("repositories: a")), "one of `owner` and `installation_id`"),
        (key(app("owner: a, installation_id: 1")), "one of `owner` and `installation_id`"),
        (key(app("owner: a, repositories: []")), "for everything"),
        (key(app("owner: a, permissions: {}")), "for everything"),
        (key(app("owner: a, repositories: a/b")), "name alone"),
        (key(app(private_key="hunter2")), "use {env: NAME} or {file: PATH}"),
        (key(app(private_key="{aws: {}}")), "only signs requests"),
        (key(app(private_key="{vault: {path: a, key: b, mont: c}}")), "did you mean 'mount'?"),
        (key(oauth(more="refresh_token: {env: A}, subject_token: {env: B}")), "not both"),
        (key(oauth(more="scopes: a")), "add `client_secret`"),
        (key(oauth("https://me:hunter2@id.test/")), "user name and password"),
        (key(oauth("https://id.test/#hunter2")), "take the #"),
        (key(oauth("ftp://id.test/")), "starts with https://"),
        (key(oauth("https://*.test/")), "no wildcard"),
        (key(oauth("https://id.test\\.b.test/")), "backslashes"),
        (key(chain(5)), "more than 4 deep"),
        (key("aws: {access_key_id: {env: A}}"), "give both"),
        (key("aws: {session_token: {env: A}}"), "`session_token` needs"),
        (key("aws: {session_policy: {Statement: [a]}}"), "add `role_arn`"),
        (key(role("session_policy: {}")), "with a `Statement`"),
        (key(role("duration: 5m")), "from 15m to 12h"),
        (ANY + key(role("""session_policy: '{"Statement": ${p}}'""")), "inside a JSON string"),
        (ANY + key(role("""session_policy: '{"Statement": "\\u0024{p}"}'""")), "no JSON escapes"),
        (ANY + key(role("session_policy: {Statement: {'${p}': a}}")), "in a key"),
        (key("aws: {}", "bearer"), "write `inject: aws_sigv4`"),
        (key("env: A", "aws_sigv4"), "signs with AWS keys"),
        (key(vault("a/../b")), ". or .. part"),
        (key(chain(4)) + "\nsandbox: {env: A}", "reads A"),
    ],
)
def test_a_fault_is_named_with_its_fix_and_no_secret(text, expected):
    [problem] = problems_of(text)
    assert expected in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("source", "value"),
    [
        *((vault("a/${p}"), each) for each in ["..", "b/../c", "b?v=1", "b#", "%2e", "", "/b"]),
        (vault("a/.${p}."), ""),
        (oauth("https://${p}.id.test/t"), "https://b.test/"),
        (oauth("https://${p}.id.test/t"), "b.test/"),
        (oauth("https://${p}.id.test/t"), "b.test?"),
        (oauth("https://id.test${p}"), ".b.test"),
        (oauth("https://id.test${p}"), "@b.test"),
        (oauth("https://id.test${p}"), ":8443"),
        (oauth("https://id.test:443${p}"), "1"),
        (oauth("${p}.id.test/t"), "https://b.test/"),
        (oauth("https://id.test/${p}/t"), "a?"),
        (oauth("${p}"), "http://id.test/t"),
        (oauth(more="client_secret: {env: S}, scopes: '${p}'"), "read admin"),
        *((session("b/${p}"), each) for each in ["*", "a?", "${aws:userid}"]),
        (session("b/${aws:PrincipalTag/${p}}"), "team"),
    ],
)
def test_a_value_that_would_be_no_literal_is_refused(bound, source, value):
    with pytest.raises(PolicyError) as caught:
        bound(source, value)
    assert "missing" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "value", "expected"),
    [
        ("${p}", "https://ID.test/t?a=b", "https://id.test/t?a=b"),
        ("${p}/t", "http://127.0.0.1:81", "http://127.0.0.1:81/t"),
        ("https://${p}/t", "id.test:8443", "https://id.test:8443/t"),
        ("https://id.test:${p}/t", "8443", "https://id.test:8443/t"),
        ("http://${p}.id.test/${p}/t", "acme", "http://acme.id.test/acme/t"),
        ("https://id.test${p}", "/a/t", "https://id.test/a/t"),
    ],
)
def test_a_value_may_be_the_host_or_a_part_of_the_url(bound, url, value, expected):
    assert bound(oauth(url), value).token_url == expected


HOSTILE = st.text('ab./:@?#\\"*${}%,[] 1', max_size=6)


@quick
@given(HOSTILE, st.sampled_from(["https://id.test${p}", "https://${p}.id.test/t"]))
def test_no_value_moves_a_url_out_of_its_domain(bound, value, url):
    try:
        parts = urlsplit(bound(oauth(url), value).token_url)
    except PolicyError:
        return
    assert parts.netloc == "id.test" or parts.netloc.endswith(".id.test")


@quick
@given(HOSTILE)
def test_a_value_stays_in_its_json_string_beside_iams_variables(bound, value):
    text = role("""session_policy: '{"Statement": [{"Resource": "b/${p}/${aws:userid}/*"}]}'""")
    try:
        policies = {bound(each, value) for each in (text, session("b/${p}/${aws:userid}/*"))}
    except PolicyError:
        assert set(value) & set("*?${}.%")
        return
    [source] = policies
    resource = f"b/{value}/${{aws:userid}}/*"
    assert json.loads(source.session_policy) == {"Statement": [{"Resource": resource}]}
    assert not set(value) & set("*?$")


OWN = "{aws: 'arn:aws:iam::123456789012:role/ag*', hosts: [a.test, sts.amazonaws.com]}"
EXCHANGE = oauth(more=f"subject_token: {{{app()}}}")


@pytest.mark.parametrize(
    ("source", "entries", "refusal"),
    [
        (vault("agents/github-1"), "{vault: 'secret/agents/github*', hosts: a.test}", None),
        (vault("agents/github/x"), "{vault: 'secret/agents/github*', hosts: a.test}", "not list"),
        (vault("a/b"), "{vault: 'secret/**', hosts: b.test}", "go to 'a.test'"),
        (app(), "{env: PEM, hosts: [a.test, api.github.com]}", None),
        (app(), "{env: PEM, hosts: a.test}", "go to 'https://api.github.com'"),
        (app(), "{env: PEM, hosts: api.github.com}", "go to 'a.test'"),
        (app(), "{env: OTHER, hosts: '**'}", "not list the variable PEM"),
        (oauth("http://id.test/"), "{env: S, hosts: '*.test'}", "go to 'http://id.test'"),
        (EXCHANGE, "{env: PEM, hosts: [a.test, api.github.com]}", "go to 'https://id.test'"),
        (EXCHANGE, "{env: PEM, hosts: ['*.test', api.github.com]}", None),
        (role("duration: 1h"), OWN, None),
        (role("sts_url: 'https://b.test'"), OWN, "go to 'https://b.test'"),
        (role("duration: 1h"), OWN.replace("ag*", "x*"), "own AWS identity"),
        (role("duration: 1h"), "{env: '*', hosts: '**'}", "own AWS identity"),
        ("aws: {}", "{aws: '*', hosts: a.test}", "`aws: self`"),
        ("aws: {}", "{aws: self, hosts: a.test}", None),
        (f"aws: {{{KEYS}}}", "{env: '*', hosts: a.test}", None),
        (role(KEYS), "{env: '*', hosts: a.test}", "go to 'https://sts.amazonaws.com'"),
    ],
)
def test_guardrails_follow_each_secret_to_every_place(tmp_path, source, entries, refusal):
    path = save(tmp_path, p=key(source), g=f"sources: [{entries}]")
    if refusal is None:
        assert "k" in load(path, guardrails=tmp_path / "g.yaml").credentials
    else:
        assert refusal in refusal_of(path, guardrails=tmp_path / "g.yaml")


@pytest.mark.parametrize(
    ("source", "codes"),
    [
        (app(), ["unscoped_token"] * 2),
        (app("installation_id: '${p}', repositories: a, permissions: {issues: read}"), []),
        (app("owner: a, repositories: a, permissions: {issues: '${p}'}"), []),
        (oauth("http://id.test/t"), ["plain_http_source"]),
        (oauth("http://[::1]:81/t"), []),
        (oauth("${p}"), []),
    ],
)
def test_check_warns_of_loose_sources(tmp_path, source, codes):
    path = save(tmp_path, p=ANY + key(source) + "\nallow: {hosts: a.test, credential: k}")
    result = CliRunner().invoke(main, ["policy", "check", str(path), "--format", "json"])
    assert [json.loads(line)["code"] for line in result.stdout.splitlines()] == codes
