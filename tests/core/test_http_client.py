"""How a request ends when the way to its service, or the answer, is at fault."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from gateway.core.http_client import LARGEST_RESPONSE, HttpClient, HttpError
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.upstream import Upstream
from tests.e2e.kit.waiting import PATIENCE

HOST = "login.example.com"
OK = b"HTTP/1.1 200 OK\r\n\r\n"


@contextmanager
def answering(*answers, hangs=False):
    """Gives its port, and the heads that it has read. Each head gets the next answer."""
    heads = []

    def serve():
        with suppress(OSError), listener.accept()[0] as wire, wire.makefile("rb") as lines:
            for answer in answers:
                heads.append(b"".join(iter(lambda: lines.readline().strip(b"\r\n"), b"")))
                wire.sendall(answer)
            if hangs:
                lines.read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], heads


@pytest.fixture
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def direct(port, **more):
    return HttpClient(routes={(HOST, each): ("127.0.0.1", port) for each in (80, 443)}, **more)


def proxied(port, **more):
    proxy = SimpleNamespace(
        host="127.0.0.1", port=port, tls=False, resolves=True, authorization=b"Basic dTpw"
    )
    return HttpClient(proxy=proxy, **more)


def get(http, scheme="http"):
    return asyncio.run(http.request("GET", f"{scheme}://{HOST}/token", {}, None))


def failure(http, scheme="http"):
    with pytest.raises(HttpError) as raised:
        get(http, scheme)
    return f"it {raised.value.explain('the URL in the source')}"


def test_call_is_tunnelled_and_only_the_proxy_gets_the_proxys_login():
    with answering(OK, OK + b'{"a": 1}') as (port, heads):
        assert get(proxied(port)).json() == {"a": 1}
    assert heads[0].startswith(b"CONNECT login.example.com:80 ")
    assert [b"Basic dTpw" in head for head in heads] == [True, False]


def test_proxy_that_is_down_is_blamed(closed_port):
    told = failure(proxied(closed_port))
    assert f"proxy at 127.0.0.1:{closed_port} opened no tunnel (Connection refused)" in told
    assert told.endswith("--upstream-proxy")


def test_proxy_that_refuses_is_blamed():
    with answering(b"HTTP/1.1 407 No\r\n\r\n") as (port, _):
        assert "opened no tunnel (it answered 407)" in failure(proxied(port))


def test_proxy_that_hangs_is_blamed():
    with answering(hangs=True) as (port, _):
        assert "opened no tunnel (no answer within 0.3 s)" in failure(proxied(port, timeout=0.3))


def test_failure_beyond_the_tunnel_is_not_the_proxys():
    with answering(OK, b"nonsense\r\n") as (port, _):
        assert failure(proxied(port)).startswith("it gave no answer that can be read")


def test_answer_that_never_ends_is_not_taken_for_whole():
    with answering(OK + b"{}", hangs=True) as (port, _):
        assert failure(direct(port, timeout=0.3)).startswith("it gave no answer within 0.3 s;")


def test_answer_may_be_one_mebibyte_and_no_more():
    with answering(OK + b" " * LARGEST_RESPONSE) as (port, _):
        assert get(direct(port)).status == 200
    with answering(OK + b" " * (LARGEST_RESPONSE + 1)) as (port, _):
        assert failure(direct(port)) == "it answered with over 1 MiB; check the URL in the source"


def test_only_an_untrusted_certificate_brings_up_the_ca(tmp_path, closed_port):
    with Upstream(Authority(tmp_path).server_context(HOST)) as server:
        assert failure(direct(server.port), "https").endswith("its CA with --upstream-ca")
    told = failure(direct(closed_port), "https")
    assert told.startswith("it cannot be reached (Connection refused)")
    assert "--upstream-ca" not in told
