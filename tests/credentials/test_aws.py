import asyncio
import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gateway.core.http_client import HttpClient
from gateway.credentials.placeholders import placeholders, secret_files, secret_variables
from gateway.credentials.secret import SecretError
from gateway.credentials.sources.aws import AwsMinter
from gateway.credentials.sources.service import ServiceClient
from gateway.policy.eval.credential import AwsSigV4, AwsSource, EnvSource, Placeholder
from tests.credentials import kit
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.upstream import Upstream
from tests.e2e.sources.aws import ROLE, USER, Aws

STS = "sts.amazonaws.com"
STATIC = AwsSource(EnvSource("ID"), EnvSource("KEY"))
ASSUMING = replace(STATIC, role_arn=ROLE)


@pytest.fixture(autouse=True)
def no_identity(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("BOTO_CONFIG", str(tmp_path / "boto"))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


def fetch(source, http=None, **given):
    async def secret(inner):
        return ({"ID": USER.key_id, "KEY": USER.secret} | given)[inner.name].encode()

    return asyncio.run(AwsMinter(source, ServiceClient(http or HttpClient()), secret).fetch(None))


def to(server, authority):
    return HttpClient(routes={(STS, 443): server.address}, roots=(authority.certificate,))


def test_role_is_assumed_for_an_hour_and_the_keys_that_asked_are_scrubbed(authority):
    with Aws(authority.server_context(STS)) as aws:
        issued = fetch(ASSUMING, to(aws, authority))
    [session] = aws.sessions
    assert issued.value == session.secret.encode()
    assert issued.parts["session_token"] == session.token.encode()
    assert 3500 < issued.lifetime <= 3600
    assert USER.secret.encode() in issued.used


@pytest.mark.parametrize(
    ("source", "given", "advice"),
    [
        (replace(ASSUMING, role_arn=f"{ROLE}2"), {}, "403 AccessDenied; the role must trust"),
        (replace(ASSUMING, duration=7200), {}, "role's maximum"),
        (ASSUMING, {"KEY": "another-secret"}, "SignatureDoesNotMatch"),
        (ASSUMING, {"ID": USER.secret}, "not the secret key"),
        (ASSUMING, {"KEY": "two lines\nof a secret"}, "secret access key is unusable"),
    ],
)
def test_refusal_says_what_to_check_and_quotes_no_secret(authority, source, given, advice):
    with Aws(authority.server_context(STS)) as aws, pytest.raises(SecretError) as failed:
        fetch(source, to(aws, authority), **given)
    assert advice in str(failed.value)
    assert USER.secret not in str(failed.value)


@pytest.mark.parametrize(
    ("status", "body"), [(200, b"<html>"), (200, b"<a/>"), (500, b"<Code>SENT</Code>")]
)
def test_answer_that_is_not_from_sts_is_not_quoted(authority, status, body):
    with Upstream(authority.server_context(STS)) as other, pytest.raises(SecretError) as failed:
        other.answer(body, status=status, path="/")
        fetch(ASSUMING, to(other, authority))
    assert str(failed.value).endswith(("is an STS", "answered 500"))


def test_own_identity_follows_its_file(tmp_path):
    with pytest.raises(SecretError, match="no AWS identity"):
        fetch(AwsSource())
    for secret in ("first-secret", "second-secret"):
        keys = f"aws_access_key_id = {USER.key_id}\naws_secret_access_key = {secret}"
        (tmp_path / "credentials").write_text(f"[default]\n{keys}\n")
        issued = fetch(AwsSource())
        assert (issued.value, issued.lifetime) == (secret.encode(), None)
    (tmp_path / "credentials").write_text("third-secret")
    with pytest.raises(SecretError, match="ConfigParseError") as failed:
        fetch(AwsSource())
    assert "third-secret" not in str(failed.value)


def test_own_identity_that_expires_has_a_lifetime(tmp_path):
    expiry = (datetime.now(UTC) + timedelta(minutes=30)).isoformat()
    keys = {"AccessKeyId": USER.key_id, "SecretAccessKey": USER.secret, "Expiration": expiry}
    (tmp_path / "keys").write_text(json.dumps(keys | {"Version": 1, "SessionToken": "a-token-1"}))
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    issued = fetch(AwsSource())
    assert 1700 < issued.lifetime <= 1800
    assert issued.parts["session_token"] == b"a-token-1"


def test_sandbox_gets_worthless_keys_and_the_region_if_there_is_only_one():
    one = {"a": kit.credential(STATIC, AwsSigV4("eu-west-1"))}
    assert placeholders(one) == {
        "AWS_ACCESS_KEY_ID": "sandbox-gateway-placeholder",
        "AWS_SECRET_ACCESS_KEY": "sandbox-gateway-placeholder",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "eu-west-1",
    }
    shaped = Placeholder(("AWS_ACCESS_KEY_ID",), "AKIA0000")
    two = one | {"b": kit.credential(STATIC, AwsSigV4("us-east-1"), placeholder=shaped)}
    assert "AWS_REGION" not in placeholders(two)
    assert placeholders(two)["AWS_ACCESS_KEY_ID"] == "AKIA0000"


def test_gateways_own_identity_is_kept_from_the_sandbox(tmp_path):
    own = {"a": kit.credential(AwsSource(), AwsSigV4())}
    assert {"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} <= secret_variables(own)
    (tmp_path / "credentials").touch()
    assert tmp_path / "credentials" in secret_files(own)
    assert secret_variables({"a": kit.credential(STATIC, AwsSigV4())}) == {"ID", "KEY"}
