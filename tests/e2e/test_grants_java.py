"""A real JVM, given nothing but a grant's variables and trust files."""

import base64
import json
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.e2e.clients.sandbox import PROGRAMS
from tests.e2e.kit.grants import SharedGateway
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.wire import head

SECRET = "a-secret-0123456789"
POLICY = """
version: 1
credentials:
  api: {hosts: [api.example.com, "http://api.example.com"], source: {env: API_KEY}}
allow:
  - {hosts: [api.example.com, "http://api.example.com"], credential: api}
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory, authority, tls_upstream, plain_upstream):
    trust = tmp_path_factory.mktemp("trust dir")
    with SharedGateway(
        tmp_path_factory.mktemp("java"),
        {"api": POLICY},
        routes={"api.example.com:443": tls_upstream, "api.example.com:80": plain_upstream},
        upstream_ca=authority.certificate,
        environ={"API_KEY": SECRET},
    ) as gateway:
        store = base64.b64decode(gateway.api("GET", "/ca").json()["java_store"])
        (trust / "truststore.p12").write_bytes(store)
        grant = gateway.grant(policy="api", tenant="acme", trust_dir=str(trust))
        yield gateway.minimal_environ | grant.env


def java(env, *urls):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        ["java", PROGRAMS / "FetchAll.java", *urls], env=env, text=True, **pipes
    )


def test_both_clients_pass_over_https_and_http(env, tls_upstream, plain_upstream):
    path = new_path()
    with java(env, f"https://api.example.com{path}", f"http://api.example.com{path}") as jvm:
        output, errors = jvm.communicate()
    assert jvm.returncode == 0, errors
    echoes = map(json.loads, output.splitlines()[:-1])
    assert [echo.get("body") for echo in echoes] == ["data", ""] * 4
    for upstream in (tls_upstream, plain_upstream):
        sent = [
            (r.header("authorization"), r.header("proxy-authorization"))
            for r in upstream.seen(path)
        ]
        assert sent == [(f"Bearer {SECRET}", None)] * 4
    assert urlsplit(env["HTTPS_PROXY"]).password not in errors


def test_another_process_cannot_use_the_grant_through_the_jvm(env, plain_upstream):
    host, path, answer = "api.example.com", new_path(), b""
    with java(env) as jvm:
        port = int(jvm.stdout.readline())
        assert port != urlsplit(env["HTTPS_PROXY"]).port
        with socket.create_connection(("127.0.0.1", port)) as other, suppress(ConnectionError):
            other.sendall(head(f"GET http://{host}{path} HTTP/1.1", {"Host": host}))
            answer = other.recv(100)
    assert (answer, plain_upstream.seen(path)) == (b"", [])
