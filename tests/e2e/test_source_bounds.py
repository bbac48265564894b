"""A policy's sources reach only their own secrets, and only addresses that are checked."""

import json
import os
import subprocess
import time

import pytest

from tests.e2e.kit.grants import SharedGateway
from tests.e2e.kit.sandbox import Project
from tests.e2e.kit.serve import EXECUTABLE, Gateway
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import PATIENCE, eventually
from tests.e2e.kit.wire import response

ORIGIN = "https://api.example.com"
SECRET = "a-secret-of-the-policy"
TOKEN = b'{"access_token": "a-minted-token-0123456789", "token_type": "Bearer"}'
LOGIN = {"tokens": {"access": "the-access-token", "refresh": "the-refresh-token"}}


def policy(source, **more):
    credential = {"hosts": ["api.example.com"], "source": source, **more}
    rule = {"hosts": ["api.example.com"], "credential": "api"}
    return json.dumps({"version": 1, "credentials": {"api": credential}, "allow": [rule]})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    files = tmp_path_factory.mktemp("files")
    (files / "login.json").write_text(json.dumps(LOGIN))
    (files / "vault-token").write_text("the-gateways-vault-token")
    (files / "webhook").write_text("whsec_" + "QUJD" * 10)
    return files


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, tls_upstream, plain_upstream, files):
    own = f"http://127.0.0.1:{plain_upstream.port}"
    with SharedGateway(
        tmp_path_factory.mktemp("sources"),
        {},
        routes={"api.example.com:443": tls_upstream, "login.example.com:443": tls_upstream},
        upstream_ca=authority.certificate,
        environ={"KEY": SECRET, "VAULT_TOKEN": "another-vault-token"},
        args=[
            *("--vault-addr", own, "--vault-token-file", files / "vault-token"),
            *("--approval-webhook", own, "--approval-webhook-secret-file", files / "webhook"),
        ],
    ) as gateway:
        yield gateway


def load(gateway, text):
    name = new_path("").strip("/")
    return name, gateway.reload_by(lambda: gateway.write_policy(name, text))


def holder_of(gateway, source, **more):
    name, logged = load(gateway, policy(source, **more))
    assert logged["event"] == "policy_loaded", logged
    return gateway.grant(policy=name, tenant="acme")


def oauth(url, **more):
    return {"oauth2": {"token_url": url, "client_id": "a", "client_secret": {"env": "KEY"}, **more}}


def test_a_policy_that_names_the_admin_token_does_not_load(gateway):
    _, logged = load(gateway, policy({"file": str(gateway.state / "admin.token")}))
    assert logged["event"] == "policy_rejected"
    assert "belongs to the gateway itself" in logged["problems"][0]


def test_no_parameter_leads_to_a_secret_of_the_gateways(gateway, files):
    os.link(gateway.state / "admin.token", files / "hard")
    (files / "soft").symlink_to(gateway.state / "admin.token")
    (files / "own").write_text(SECRET)
    nested = oauth(
        ORIGIN, client_secret={"file": f"{files}/${{file}}"}, subject_token={"env": "${env}"}
    )
    params = {"file": {"default": "own"}, "env": {"default": "KEY"}}
    name, _ = load(gateway, json.dumps(json.loads(policy(nested)) | {"params": params}))
    gateway.grant(policy=name, tenant="acme")
    for given in (
        *({"file": file} for file in ("hard", "soft", "vault-token", "webhook")),
        *({"env": env} for env in ("VAULT_TOKEN", "GATEWAY_DATABASE")),
    ):
        answer = gateway.api("POST", "/grants", {"policy": name, "tenant": "acme", "params": given})
        assert b"belongs to the gateway itself" in answer.body, given


def test_a_link_that_is_made_after_loading_is_not_read(gateway, files, tls_upstream):
    (file := files / "later").write_text(SECRET)
    holder, path = holder_of(gateway, {"file": str(file)}), new_path("")
    assert holder.get(ORIGIN).status == 200
    for link, target in (
        (os.symlink, gateway.state / "admin.token"),
        (os.link, gateway.state / "admin.token"),
        (os.link, files / "vault-token"),
        (os.symlink, "/proc/self/stat"),
    ):
        file.unlink()
        link(target, file)
        assert holder.get(ORIGIN + path).reason == "credential_unavailable", target
    assert not tls_upstream.seen(path)


def test_including_the_admin_token_fails_without_quoting_it(gateway):
    file = gateway.state / "admin.token"
    _, logged = load(gateway, f"version: 1\ninclude: [{file}]\n")
    assert logged["event"] == "policy_rejected"
    assert file.read_text().strip()[-12:] not in json.dumps(logged)
    assert file.read_text()[:12] not in json.dumps(logged)


@pytest.mark.parametrize("flag", ["--tls-key", "--admin-tls-key"])
def test_a_gateway_does_not_start_with_a_policy_that_names_its_key(tmp_path, authority, flag):
    certificate, key = authority.issue("localhost")
    (tmp_path / "policy.yaml").write_text(policy({"file": str(key)}))
    command = [EXECUTABLE, "serve", "--policy", "policy.yaml", "--state", "state"]
    command += ["--listen", "127.0.0.1:0", flag, key, flag.replace("key", "cert"), certificate]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert "belongs to the gateway itself" in done.stderr


def test_a_link_cannot_be_moved_out_of_the_guardrails_sources(tmp_path, authority, tls_upstream):
    (mine := tmp_path / "mine").mkdir()
    for file in (mine / "key", mine / "next", tmp_path / "theirs"):
        file.write_text(f"the-secret-in-{file.name}")
    (tmp_path / "guardrails.yaml").write_text(
        "version: 1\nsources: [{file: 'mine/*', hosts: [api.example.com]}]"
    )
    with Gateway(
        tmp_path,
        policy({"file": "mine/key"}),
        routes={"api.example.com:443": tls_upstream},
        upstream_ca=authority.certificate,
        args=["--guardrails", "guardrails.yaml"],
    ) as gateway:
        for target, reason in ("next", None), ("../theirs", "credential_unavailable"):
            (mine / "key").unlink()
            (mine / "key").symlink_to(target)
            assert gateway.get(ORIGIN).reason == reason


def test_a_json_document_is_not_sent_and_the_log_names_field(gateway, files, tls_upstream):
    holder, path = holder_of(gateway, {"file": str(files / "login.json")}), new_path("")
    assert holder.get(ORIGIN + path).reason == "credential_unavailable"
    assert not tls_upstream.seen(path)
    eventually(lambda: "`field`" in str(gateway.logs("credential_unavailable")), "the cause")


def test_field_sends_one_value_of_a_json_document(gateway, files, tls_upstream):
    holder = holder_of(gateway, {"file": str(files / "login.json")}, field="tokens.access")
    answer = holder.get(ORIGIN + (path := new_path("")))
    [seen] = tls_upstream.seen(path)
    assert seen.header("authorization") == "Bearer the-access-token"
    assert b"the-access-token" not in answer.body


@pytest.mark.parametrize("kind", ["oauth2", "aws"])
def test_a_token_service_at_a_private_address_is_recorded_and_not_dialled(
    gateway, plain_upstream, kind
):
    url = f"http://localhost:{plain_upstream.port}{(path := new_path(''))}"
    keys = {"access_key_id": {"env": "KEY"}, "secret_access_key": {"env": "KEY"}}
    role = {"aws": keys | {"role_arn": "arn:aws:iam::123456789012:role/a", "sts_url": url}}
    if kind == "aws":
        holder = holder_of(gateway, role, inject={"aws_sigv4": {"region": "r", "service": "s3"}})
    else:
        holder = holder_of(gateway, oauth(url))
    assert holder.get(ORIGIN).reason == "credential_unavailable"
    assert not plain_upstream.seen(path)
    rows = eventually(lambda: gateway.audit(path=path, reason="address_not_public"), "its row")
    assert (rows[0]["grant"], rows[0]["details"]["source"]) == (holder.id, kind)
    assert "to the source as `private`" in str(gateway.logs("credential_unavailable"))
    assert path in gateway.cli(
        "audit", "query", "--format", "json", f"--where=details.source={kind}"
    )
    holder.api("POST", "/revoke", {})


def test_private_admits_a_token_service_whose_request_is_on_record_first(gateway, plain_upstream):
    path, before = new_path(""), []

    def mint(wire, request):
        before.extend(gateway.audit(path=path))
        wire.send(response(TOKEN))

    plain_upstream.script(mint, path)
    url = f"http://localhost:{plain_upstream.port}{path}"
    holder = holder_of(gateway, oauth(url, private=["127.0.0.0/8", "::1/128"]))
    eventually(lambda: holder.get(ORIGIN).status == 200, "the token")
    row = gateway.row(path=path)
    assert [each["id"] for each in before] == [row["id"]]
    expected = {"tenant": "acme", "grant": holder.id, "credential": "api", "status": 200}
    assert expected.items() <= row.items()
    assert "localhost" not in gateway.cli("policy", "learn", "--where", f"grant={holder.id}")


def test_a_removed_policys_token_url_is_asked_no_more(gateway, tls_upstream):
    path = tls_upstream.script(lambda wire, _: wire.send(response(b"", {}, 503)), new_path(""))
    name, _ = load(gateway, policy(oauth(f"https://login.example.com{path}")))
    assert gateway.grant(policy=name, tenant="acme").get(ORIGIN).status != 200
    (gateway.policies / f"{name}.yaml").unlink()
    eventually(lambda: gateway.logs("policy_removed"), "the removal")

    def is_let_go():
        return any(each["policy"] == name for each in gateway.logs("grant_allows_nothing"))

    eventually(is_let_go, "the idle grant to lose its policy")
    time.sleep(0.5)
    asked = len(tls_upstream.seen(path))
    time.sleep(4)  # The retries so far are at most this far apart.
    assert len(tls_upstream.seen(path)) == asked


def test_the_sandbox_section_cannot_show_the_default_state_directory():
    with Project() as project:
        usual = "../home/.local/state/sandbox-gateway"
        project.write(f"{usual}/state-version", "1\n")
        token = project.write(f"{usual}/admin.token", SECRET)
        plain = project.write("../home/.local/plain", "plain")
        project.policy(read=["../home/.local"])
        assert project.run("cat", token, plain).stdout == "plain"


@pytest.mark.parametrize("where", ["policy.yaml", "guardrails.yaml"])
def test_a_deny_rule_on_an_address_stops_a_token_request(
    tmp_path, authority, tls_upstream, plain_upstream, where
):
    path = plain_upstream.script(lambda wire, _: wire.send(response(TOKEN)), new_path(""))
    url = f"http://localhost:{plain_upstream.port}{path}"
    files = {
        "policy.yaml": json.loads(policy(oauth(url, private=["127.0.0.0/8", "::1/128"]))),
        "guardrails.yaml": {"version": 1, "deny": [{"hosts": ["barred.example.com"]}]},
    }
    files[where]["deny"] = [{"name": "not-there", "hosts": [f"127.0.0.1:{plain_upstream.port}"]}]
    (tmp_path / "guardrails.yaml").write_text(json.dumps(files["guardrails.yaml"]))
    with Gateway(
        tmp_path,
        json.dumps(files["policy.yaml"]),
        routes={"api.example.com:443": tls_upstream},
        upstream_ca=authority.certificate,
        environ={"KEY": SECRET},
        args=["--guardrails", "guardrails.yaml"],
    ) as gateway:
        assert gateway.get(ORIGIN).reason == "credential_unavailable"
        assert not plain_upstream.seen(path)
        rows = eventually(lambda: gateway.audit(path=path, reason="denied_by_rule"), "its row")
        assert (rows[0]["decision"], rows[0]["address"]) == ("deny", "127.0.0.1")
        assert "not-there" in rows[0]["rule"]
        eventually(lambda: "not-there" in str(gateway.logs("credential_unavailable")), "the cause")


def test_a_token_request_is_recorded_with_the_grant_as_it_is_now(gateway, tls_upstream):
    path = tls_upstream.script(lambda wire, _: wire.send(response(TOKEN)), new_path(""))
    text = json.loads(policy(oauth(f"https://login.example.com{path}", client_id="${client}")))
    name, _ = load(gateway, json.dumps(text | {"params": {"client": {"default": "usual"}}}))
    holder = gateway.grant(policy=name, tenant="acme", labels={"job": "old"})
    assert holder.get("https://login.example.com").reason == "no_matching_rule"
    holder.api("PATCH", "", {"labels": {"job": "new"}})
    eventually(lambda: holder.get("https://login.example.com") and is_relabelled(gateway, holder))
    eventually(lambda: holder.get(ORIGIN).status == 200, "the token")
    row = gateway.row(path=path)
    assert (row["labels"], row["params"]) == ({"job": "new"}, {"client": "usual"})


def is_relabelled(gateway, holder):
    return any(row["labels"] == {"job": "new"} for row in gateway.audit(grant=holder.id))
