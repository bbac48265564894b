"""What one open-source Vault cannot be made to do: namespaces, standbys, lag, and long waits."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.http_client import HttpClient
from gateway.credentials.secret import SecretError
from gateway.credentials.sources.vault import VaultMinter
from gateway.credentials.sources.vault_session import VaultSession
from gateway.credentials.vault_settings import VaultSettings, is_plain_path
from gateway.policy.eval.credential import VaultSource
from gateway.storage.state import State
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.upstream import Upstream

TOKEN = "hvs.given-token"
LOGIN = "auth/approle/login"
LOOKUP = "auth/token/lookup-self"
LEASE = {"lease_id": "db/creds/a/1", "lease_duration": 60, "data": {"password": "p4ssw0rd"}}
GRANT = {"auth": {"client_token": "hvs.made", "lease_duration": 600, "policies": ["default"]}}
DENIED = 403, {"errors": ["permission denied"]}


class Node(Upstream):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.on(LOOKUP, (200, {"data": {"ttl": 0}}))
        self.on(LOGIN, (200, GRANT))
        self.on("db/creds/a", (200, LEASE))

    def on(self, path, *answers, headers=()):
        """The last answer is repeated."""
        left = list(answers)

        def handler(wire, request):
            wire.read_body(request)
            status, document = left.pop(0) if left[1:] else left[0]
            wire.respond(status, headers)
            wire.write(json.dumps(document).encode())
            wire.end()

        self.script(handler, f"/v1/{path}")

    def count(self, path):
        return len(self.seen(f"/v1/{path}"))


class Client:
    def __init__(self, runner, node, **settings):
        self.now = 0.0
        self.environ = {"VAULT_TOKEN": TOKEN, "VAULT_SECRET_ID": "first-secret-id"}
        self._runner = runner
        settings = VaultSettings(address=node.url, **settings)
        self._vault = VaultSession(settings, self.environ, HttpClient(), lambda: self.now)

    def fetch(self, path="db/creds/a", mount=None):
        return self._runner.run(
            VaultMinter(VaultSource(path, "password", mount), self._vault, lambda: self.now).fetch(
                None
            )
        )

    def fails(self, words, path="db/creds/a", mount=None):
        with pytest.raises(SecretError, match=words):
            self.fetch(path, mount)


@pytest.fixture
def node():
    with Node() as node:
        yield node


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


def test_the_namespace_goes_with_every_call_and_nothing_is_picked_up(
    runner, node, monkeypatch, tmp_path
):
    (tmp_path / ".vault-token").write_text("hvs.from-home")
    with Node() as proxy:
        for name, value in {
            "HOME": tmp_path,
            "VAULT_TOKEN": TOKEN,
            "http_proxy": proxy.url,
        }.items():
            monkeypatch.setenv(name, str(value))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        Client(runner, node, namespace="team/ci", role_id="role").fetch()
        assert not proxy.wires
    sent = [(r.header("x-vault-namespace"), r.header("x-vault-token")) for r in node.requests]
    assert sent == [("team/ci", None), ("team/ci", "hvs.made")]


def test_the_gateways_own_login_may_lie_in_its_state_directory(runner, node, tmp_path):
    State(tmp_path).create()
    (tmp_path / "token").write_text("hvs.from-a-file")
    Client(runner, node, token_file=tmp_path / "token").fetch()
    assert {r.header("x-vault-token") for r in node.requests} == {"hvs.from-a-file"}


def test_a_private_ca_is_trusted_only_when_given(runner, tmp_path):
    authority = Authority(tmp_path)
    with Node(authority.server_context("127.0.0.1")) as node:
        Client(runner, node).fails("not trusted.*--vault-cacert")
        Client(runner, node, ca=tmp_path / "absent").fails("absent.*--vault-cacert")
        assert not node.requests
        assert Client(runner, node, ca=authority.certificate).fetch().value == b"p4ssw0rd"


def test_a_standbys_redirect_is_followed_only_to_a_named_node(runner, node):
    with Node() as active:
        for path in (LOOKUP, LOGIN, "db/creds/a"):
            node.on(path, (307, {}), headers={"Location": f"{active.url}/v1/sys/elsewhere"})
        Client(runner, node).fails(f"redirects to {active.url}.*--vault-node")
        Client(runner, node, role_id="role").fails("--vault-node")
        assert not active.wires
        assert Client(runner, node, nodes=(active.url,)).fetch().value == b"p4ssw0rd"
        assert [r.path for r in active.requests] == [f"/v1/{LOOKUP}", "/v1/db/creds/a"]


def test_412_is_retried(runner, node):
    node.on("db/creds/a", (412, {}), (412, {}), (200, LEASE))
    assert Client(runner, node).fetch().value == b"p4ssw0rd"


def test_an_older_vaults_403_causes_a_login_only_if_the_token_is_dead(runner, node):
    client = Client(runner, node, role_id="role")
    node.on("db/creds/a", DENIED, DENIED, (200, LEASE))
    client.fails("permission denied on db/creds/a")
    assert node.count(LOGIN) == 1
    client.now += 10
    node.on(LOOKUP, DENIED)
    assert client.fetch().value == b"p4ssw0rd"
    assert node.count(LOGIN) == 2


def test_tokens_that_die_at_once_cause_no_storm_of_logins(runner, node):
    client = Client(runner, node, role_id="role")
    node.on("db/creds/a", (403, {"errors": ["invalid token"]}))
    while client.now < 120:
        client.fails("token_num_uses")
        client.now += 0.25
    assert 2 < node.count(LOGIN) <= 10


def test_refused_secret_ids_stay_below_vaults_lock_out(runner, node):
    client = Client(runner, node, role_id="role")
    node.on(LOGIN, (400, {"errors": ["invalid role or secret ID"]}))
    for minute in range(15):
        client.now = minute * 60
        client.fails("refused the AppRole login")
    assert node.count(LOGIN) == 1
    for n in range(9):
        client.environ["VAULT_SECRET_ID"] = f"another-secret-id-{n}"
        client.fails("refused the AppRole login")
    assert node.count(LOGIN) == 3
    node.on(LOGIN, (200, GRANT))
    client.now += 16 * 60
    assert client.fetch().used == (b"hvs.made", b"another-secret-id-8")


def test_a_lease_ends_no_later_than_its_token(runner, node):
    node.on(LOOKUP, (200, {"data": {"ttl": 20, "expire_time": "2030-01-01T00:00:00Z"}}))
    assert Client(runner, node).fetch().lifetime == 20


def test_a_lease_that_cannot_be_used_is_given_back(runner, node):
    node.on("db/creds/a", (200, LEASE | {"data": {}}))
    Client(runner, node).fails("no key 'password'")
    assert node.count("sys/leases/revoke/db/creds/a/1") == 1


def test_a_path_cannot_reach_another_api(runner, node):
    client = Client(runner, node)
    for path in ("db/../sys/x", "db/a?list=true", "db/a#", "db/%2e%2e/x", "/sys/x", "db\\..\\x"):
        client.fails("write the plain path", path)
    for path in (LOOKUP, "sys/health", "cubbyhole/a", "identity/oidc/token/a"):
        client.fails("Vault's own API", path)
    assert [request.path for request in node.requests] == [f"/v1/{LOOKUP}"]


@given(st.lists(st.sampled_from([*"a./?#%\\ \té", "..", "%2e", "%2F"]), max_size=8).map("".join))
def test_a_plain_path_is_sent_as_it_is_spelt(path):
    url = requests.Request("GET", f"http://vault.example.com/v1/{path}").prepare().url
    assert not is_plain_path(path) or unquote(urlsplit(url).path) == f"/v1/{path}"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"address": "vault.example.com:8200"}, "must be a URL"),
        ({"address": "https://user:hunter2@vault.example.com"}, "must be a URL"),
        ({"address": "https://vault.example.com/ui"}, "must be a URL"),
        ({"nodes": ("https://vault.example.com:99999",)}, "--vault-node must"),
        ({"namespace": "a\r\nb"}, "--vault-namespace"),
        ({"auth_mount": "../sys"}, "--vault-auth-mount"),
        ({"role_id": "a", "kubernetes_role": "b"}, "give only one"),
        ({"role_id": "a"}, "needs --vault-secret-id-file"),
        ({}, "there is no login"),
    ],
)
def test_unusable_settings_are_explained(changes, words):
    settings = VaultSettings(address="HTTPS://Vault.example.com/", namespace="team/")
    assert settings.problem({"VAULT_TOKEN": TOKEN}) is None
    problem = replace(settings, **changes).problem({})
    assert words in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.parametrize(
    ("mount", "path", "advice"),
    [
        ("secret", "data/a/b", "adds data/ itself, so you may mean `path: a/b`"),
        ("secret", "secret/a/b", "adds secret/ itself, so you may mean `path: a/b`"),
        ("secret", "secret/data/a/b", "adds secret/data/ itself, so you may mean `path: a/b`"),
        ("secret", "a/typo", r"first\. "),
        (None, "secret/a/b", "write `mount: secret, path: a/b`"),
        (None, "secret/data/a/b", "write `mount: secret, path: a/b`"),
        (None, "data/a/b", "needs `mount`, and `path: a/b`"),
        (None, "db/creds/typo", r"first\. "),
    ],
)
def test_mistyped_path_is_suspected_before_the_vault_policy(
    runner, node, status, mount, path, advice
):
    engine = {"type": "kv", "path": "secret/", "options": {"version": "2"}}
    node.on("sys/internal/ui/mounts/secret", (200, {"data": engine}))
    node.on(f"secret/data/{path}" if mount else path, (status, {}))
    Client(runner, node).fails(f"; check `path` and `mount` .*{advice}", path, mount)
