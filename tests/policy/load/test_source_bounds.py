"""What a policy's sources may not name, as far as that shows when it loads."""

import pytest

from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load
from gateway.storage.state import State

LOGIN = "{oauth2: {token_url: 'https://%s/t', client_id: a, client_secret: {env: KEY}%s}}"
PRIVATE = LOGIN % ("login.test", ", private: 10.1.0.0/16")
PUBLIC = LOGIN % ("login.test", "")
HOSTS = "hosts: [api.test, login.test]"


def loaded(directory, source, guardrails=None, more=""):
    credential = f"credentials: {{api: {{hosts: api.test, source: {source}}}}}"
    (directory / "policy.yaml").write_text(f"version: 1\n{credential}\n{more}")
    (directory / "over.yaml").write_text(f"version: 1\n{guardrails}")
    return load(directory / "policy.yaml", guardrails=guardrails and directory / "over.yaml")


@pytest.mark.parametrize(
    "source",
    [
        "{file: state/admin.token}",
        "{file: link/not-made-yet}",
        "{file: /proc/self/environ}",
        "{env: GATEWAY_DATABASE}",
        LOGIN % ("login.test", ", subject_token: {env: GATEWAY_ADMIN_TOKEN}"),
    ],
)
def test_a_secret_of_any_gateways_is_refused(tmp_path, source):
    State(tmp_path / "state").create()
    (tmp_path / "link").symlink_to("state")
    with pytest.raises(PolicyError, match=r"policy.yaml:2:\d+.*belongs to the gateway itself"):
        loaded(tmp_path, source)


def test_the_sandbox_is_given_no_setting_of_the_gateways(tmp_path):
    with pytest.raises(PolicyError, match="GATEWAY_ADMIN_TOKEN is the gateway's own"):
        loaded(tmp_path, "{env: KEY}", more="sandbox: {env: [GATEWAY_ADMIN_TOKEN]}")


def test_a_minted_token_takes_no_field(tmp_path):
    with pytest.raises(PolicyError, match="put `field` in the source within"):
        loaded(tmp_path, f"{PUBLIC}, field: a")


@pytest.mark.parametrize(
    ("source", "guardrails"),
    [
        (PRIVATE, "deny: [{hosts: login.test, methods: DELETE}]"),
        (PRIVATE, f"allow: [{{{HOSTS}, private: 10.0.0.0/8}}]"),
        (PRIVATE, f"allow: []\nsources: [{{env: KEY, {HOSTS}, private: 10.0.0.0/8}}]"),
        (PUBLIC, f"allow: []\nsources: [{{env: KEY, {HOSTS}}}]"),
        (PUBLIC, f"deny: [{{hosts: '**', unless: {{{HOSTS}}}}}]"),
        (LOGIN % ("10.0.0.1", ""), "allow: [{hosts: 10.0.0.1}]"),
    ],
)
def test_a_token_service_within_the_guardrails_loads(tmp_path, source, guardrails):
    assert "api" in loaded(tmp_path, source, guardrails).credentials


@pytest.mark.parametrize(
    ("source", "guardrails", "message"),
    [
        (PRIVATE, f"allow: [{{{HOSTS}}}]", "be at 10.1.0.0/16"),
        (PRIVATE, f"allow: [{{{HOSTS}, private: 10.1.2.0/24}}]", "be at 10.1.0.0/16"),
        (PRIVATE, f"allow: [{{{HOSTS}, private: 'fc00::/7'}}]", "be at 10.1.0.0/16"),
        (PRIVATE, f"sources: [{{env: KEY, {HOSTS}}}]", "be at 10.1.0.0/16"),
        (PRIVATE, "allow: [{hosts: login.test}, {hosts: b.test, private: 10.0.0.0/8}]", "be at"),
        (PUBLIC, "allow: [{hosts: api.test}]", "do not allow 'https://login.test'"),
        (PUBLIC, "deny: [{hosts: '*.test'}]", "denies 'https://login.test'"),
        (PUBLIC, "deny: [{hosts: '**', unless: {hosts: api.test}}]", "denies"),
        (LOGIN % ("10.0.0.1", ""), "allow: [{hosts: '**'}]", "10.0.0.1"),
    ],
)
def test_a_token_service_outside_the_guardrails_does_not(tmp_path, source, guardrails, message):
    with pytest.raises(PolicyError, match=message):
        loaded(tmp_path, source, guardrails)
