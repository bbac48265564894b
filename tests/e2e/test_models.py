"""Each provider's real SDK through its preset, against a stand-in for the model."""

import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.e2e.clients.sandbox import PROGRAMS, SECRET
from tests.e2e.kit import eventstream
from tests.e2e.kit.namespace import Namespace
from tests.e2e.kit.upstream import Upstream

POLICY = """
version: 1
credentials:
  anthropic:
    hosts: api.anthropic.com
    source: {env: KEY}
    inject: {header: x-api-key}
    placeholder: {env: ANTHROPIC_API_KEY}
  openai: {hosts: api.openai.com, source: {env: KEY}, placeholder: {env: OPENAI_API_KEY}}
  gemini:
    hosts: generativelanguage.googleapis.com
    source: {env: KEY}
    inject: {header: x-goog-api-key}
    placeholder: {env: GEMINI_API_KEY}
  aws:
    hosts: bedrock-runtime.us-east-1.amazonaws.com
    source: {aws: {access_key_id: {env: KEY_ID}, secret_access_key: {env: KEY}}}
    inject: aws_sigv4
include:
  - {use: "preset:anthropic", with: {credential: anthropic}}
  - {use: "preset:openai", with: {credential: openai}}
  - {use: "preset:gemini", with: {credential: gemini}}
  - {use: "preset:bedrock", with: {credential: aws}}
"""
KEY_ID = "AKIAGATEWAYTESTUSER1"
HOSTS = {
    "anthropic": "api.anthropic.com",
    "openai": "api.openai.com",
    "google.genai": "generativelanguage.googleapis.com",
    "boto3": "bedrock-runtime.us-east-1.amazonaws.com",
}
PROFILE = quote("arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc", safe="")
OUTPUT = {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]}
CANDIDATES = {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}
ANSWERS = {
    "/v1/messages/count_tokens": {"input_tokens": 7},
    "/v1/messages": {"content": [{"type": "text", "text": "Hi"}]},
    "/v1/responses/input_tokens": {"input_tokens": 7},
    "/v1/responses": OUTPUT,
    "/v1/responses/compact": OUTPUT,
    "/v1/models/m:countTokens": {"totalTokens": 7},
    "/v1/models/m:generateContent": CANDIDATES,
    "/model/anthropic.m-v1%3A0/count-tokens": {"inputTokens": 7},
    "/model/anthropic.m-v1%3A0/invoke": "Hi",
    f"/model/{PROFILE}/converse": {"output": {"message": {"content": [{"text": "Hi"}]}}},
}
EVENTS = {
    "/v1/chat/completions": {"choices": [{"delta": {"content": "Hi"}}]},
    "/v1/models/m:streamGenerateContent": CANDIDATES,
}


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("namespace"), []) as namespace:
        yield namespace


@pytest.fixture(scope="module")
def provider(namespace, authority):
    with Upstream(authority.server_context(*HOSTS.values()), network=namespace) as upstream:

        def answer(path, kind, body):
            upstream.answer(body, headers={"Content-Type": kind}, path=path)

        for path, value in ANSWERS.items():
            answer(path, "application/json", json.dumps(value).encode())
        for path, value in EVENTS.items():
            answer(path, "text/event-stream", f"data: {json.dumps(value)}\n\n".encode())
        delta = eventstream.message("contentBlockDelta", b'{"delta": {"text": "Hi"}}')
        answer(f"/model/{PROFILE}/converse-stream", eventstream.CONTENT_TYPE, delta)
        yield upstream


@pytest.fixture(scope="module")
def gateway(serve_for_module, namespace, provider):
    routes = {f"{host}:443": provider for host in HOSTS.values()}
    environ = {"KEY": SECRET, "KEY_ID": KEY_ID}
    return serve_for_module(POLICY, routes=routes, environ=environ, namespace=namespace)


def has_the_real_key(request):
    login = request.header("authorization") or ""
    if not login.startswith("AWS4"):
        keys = (login, request.header("x-api-key"), request.header("x-goog-api-key"))
        return SECRET in keys or f"Bearer {SECRET}" in keys
    signed = login.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    url = f"https://{request.header('host')}{request.path}"
    again = AWSRequest("POST", url, {name: request.header(name) for name in signed}, request.body)
    again.context["timestamp"] = request.header("x-amz-date")
    signer = SigV4Auth(Credentials(KEY_ID, SECRET), "bedrock", "us-east-1")
    text = signer.string_to_sign(again, signer.canonical_request(again))
    return login.endswith(f"Signature={signer.signature(text, again)}")


@pytest.mark.parametrize(
    ("sdk", "answers"), [("anthropic", 1), ("openai", 3), ("google.genai", 2), ("boto3", 3)]
)
def test_sdk_converses_loses_an_unknown_field_and_is_told_why_it_cannot_search(
    gateway, namespace, provider, sdk, answers
):
    provider.requests.clear()
    command = [*namespace.wrapper, sys.executable, PROGRAMS / "model_sdks.py", sdk]
    done = subprocess.run(command, env=gateway.env(), capture_output=True, text=True, timeout=120)
    assert done.stdout.replace('"', "").split() == ["7", *["Hi"] * answers], done.stderr
    assert "needs web_search in `server_tools`" in done.stderr

    assert len(provider.requests) == 1 + answers
    assert all(map(has_the_real_key, provider.requests))
    assert not any(b"new_option" in request.body for request in provider.requests)
    details = [row["details"] for row in gateway.audit(host=HOSTS[sdk])]
    assert all(each["model"] for each in details)
    assert [each["removed_fields"] for each in details if "removed_fields" in each] == [
        ["new_option"]
    ]


def test_untidy_conversation_arrives_byte_for_byte(gateway, provider):
    turn = (
        b'{"content": [{"type": "tool_use", "input": {"no_proxy": 1.10, "NO_PROXY": 1e400}}]},\n'
        b'{"content": [{"type": "tool_result", "content": "\\ud83d"}]}'
    )
    body = b' {"model": "m\\ud83d", "messages": [%s]}\n' % b",".join([turn] * 2500)
    headers = {"Content-Type": "application/json"}
    url = "https://api.anthropic.com/v1/messages"
    assert gateway.request("POST", url, headers, body).status == 200
    assert provider.requests[-1].body == body
