from dataclasses import replace

import pytest

from gateway.core.errors import Reason
from gateway.core.formats.body import Body
from gateway.policy.load.loader import load
from tests.policy.kit import refusal_of, request, save

WIDE = "allow: {hosts: '*.test', websocket: true, private: [10.0.0.0/8, 192.168.1.0/24]}"


@pytest.fixture
def under(tmp_path):
    def loaded(guardrails, policy=WIDE, load=load, **keys):
        return load(save(tmp_path, p=policy, g=guardrails), guardrails=tmp_path / "g.yaml", **keys)

    return loaded


def key(source, hosts="a.test"):
    return f"credentials: {{key: {{hosts: '{hosts}', source: {{{source}}}}}}}"


def test_deny_rules_add_to_the_policys_under_names_of_their_own(under):
    policy = under("deny: {hosts: a.test}", WIDE + "\ndeny: {hosts: b.test}")
    rules = [policy.decide(request(f"https://{name}.test/")).rule for name in "abc"]
    assert rules == ["guardrails:deny[0]", "deny[0]", "allow[0]"]
    assert [file.name for file in policy.files] == ["p.yaml", "g.yaml"]


def test_the_ceiling_refuses_for_good_and_grants_nothing(under):
    policy = under("allow: {hosts: [a.test, a.example], methods: GET}")
    assert policy.decide(request("/")).rule == "allow[0]"
    assert policy.decide(request("https://a.example/")).reason is Reason.NO_MATCHING_RULE
    upgrade = replace(request("/"), websocket=True)
    for sent in [request("/", "PUT"), request("https://b.test/"), request("https://x/"), upgrade]:
        decision = policy.decide(sent)
        assert (decision.reason, decision.rule) == (Reason.DENIED_BY_RULE, "guardrails:allow")


def test_an_empty_ceiling_lets_nothing_out(under):
    assert not under("allow: []").decide(request("/")).allowed


def test_the_ceiling_bounds_private_ranges(under):
    policy = under("""allow:
- {hosts: '*.test'}
- {hosts: a.test, paths: /in, private: [10.1.0.0/16, 192.168.0.0/16, 'fd00::/8']}""")
    assert policy.decide(request("/")).private == ()
    ranges = policy.decide(request("/in")).private
    assert list(map(str, ranges)) == ["10.1.0.0/16", "192.168.1.0/24"]


def test_a_preset_can_be_the_ceiling_for_each_tenant(under):
    guardrails = "include: {use: 'preset:python-index', with: {host: '${tenant}.test'}}"
    policy = under(guardrails, tenant="a")
    sent = request("/simple/six/")
    assert policy.decide(sent, Body(sent, b"")).allowed
    assert not policy.decide(request("https://b.test/simple/six/")).allowed


@pytest.mark.parametrize("field", ["headers.x-http-method-override: DELETE", "json.force: true"])
def test_a_policy_cannot_narrow_a_request_into_a_forbidden_one(under, field):
    policy = under(
        "deny: [{hosts: a.test, methods: DELETE}, {hosts: a.test, when: has(request.json.force)}]",
        f"allow: {{hosts: a.test, narrow: {{set: {{{field}}}}}}}",
    )
    sent = request("/", "POST", ["content-type: application/json"])
    assert policy.decide(sent, Body(sent, b"{}")).rule.startswith("guardrails:deny")


SOURCES = """sources:
- {env: 'AGENT_*', hosts: ['*.test']}
- {file: 'keys/${tenant}/*', hosts: a.test}
- {file: 'tree/**/key', hosts: b.test}
- {file: link, hosts: a.test}"""


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (key("env: AGENT_KEY"), None),
        (key("env: VAULT_TOKEN"), "do not list the variable VAULT_TOKEN"),
        (key("env: AGENT_KEY", "a.example"), "go to 'a.example'"),
        (key("env: AGENT_KEY", "http://a.test"), "go to 'http://a.test'"),
        (key("env: AGENT_KEY", "**.test"), "go to '**.test'"),
        ("params: {x: {default: HOME}}\n" + key("env: '${x}'"), "do not list the variable HOME"),
        (key("file: 'keys/${tenant}/token'"), None),
        (key("file: keys/other/token"), "do not list the file keys/other/token"),
        (key("file: keys/acme/a/b"), "do not list"),
        (key("file: tree/a/b/key", "b.test"), None),
        (key("file: tree/a/b/key"), "go to 'a.test'"),
        (key("file: tree/../private/key", "b.test"), "do not list the file private/key"),
        (key("file: keys/acme/escape"), "private/key, to which keys/acme/escape leads"),
        (key("file: keys/acme/mounted"), None),
        (key("file: link"), None),
        (key("file: alias"), "do not list the file alias"),
    ],
)
def test_sources_say_which_secrets_may_go_where(under, tmp_path, policy, words):
    keys = tmp_path / "keys/acme"
    keys.mkdir(parents=True)
    (keys / "escape").symlink_to(tmp_path / "private/key")
    (keys / "..data").symlink_to("..2025_01_02_03_04_05.678")
    (keys / "mounted").symlink_to("..data/mounted")
    (tmp_path / "link").symlink_to("elsewhere")
    (tmp_path / "alias").symlink_to(keys / "token")
    if words is None:
        assert "key" in under(SOURCES, policy, tenant="acme").credentials
    else:
        assert words in under(SOURCES, policy, refusal_of, tenant="acme")


def test_an_empty_list_of_sources_permits_none_and_no_list_permits_all(under):
    assert "do not list" in under("sources: []", key("env: A"), refusal_of)
    assert "key" in under("deny: []", key("env: A")).credentials


@pytest.mark.parametrize(
    "text",
    [
        key("env: A"),
        "sandbox: {read: /a}",
        "params: {a: {}}",
        *(f"allow: {{hosts: a.test, {keys}}}" for keys in ["credential: k", "record: query.a"]),
        "allow: {hosts: a.test, narrow: {remove: query.a}}",
    ],
)
def test_a_key_that_bounds_nothing_is_an_error(under, text):
    [problem] = under(text, WIDE, refusal_of).split("\n")
    assert problem.startswith("g.yaml:2:")
    assert "guardrails" in problem


@pytest.mark.parametrize(
    ("guardrails", "passes"),
    [
        ("allow: {hosts: a.test}", False),
        ("allow: [{hosts: a.test}, {hosts: a.test, paths: /b, anonymous: false}]", False),
        ("allow: [{hosts: a.test}, {hosts: a.test, paths: /a, anonymous: false}]", True),
        ("deny: {hosts: b.test}", True),
    ],
)
def test_the_sandboxs_own_login_passes_only_within_the_ceiling(under, guardrails, passes):
    policy = under(guardrails, "allow: {hosts: a.test, anonymous: false}")
    assert policy.decide(request("/a")).anonymous is not passes


def test_a_ceiling_alone_lets_no_login_pass(under):
    assert under("allow: {hosts: a.test, anonymous: false}").decide(request("/")).anonymous
