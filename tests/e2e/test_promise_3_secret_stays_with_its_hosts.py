"""A secret goes only to its credential's hosts, over verified TLS."""

import base64
from contextlib import ExitStack
from urllib.parse import parse_qs

import pytest

from tests.e2e.kit.pki import Authority
from tests.e2e.kit.site import SECRET
from tests.e2e.kit.upstream import Upstream, new_path

IMPOSTORS = ["untrusted", "expired", "misnamed"]
POLICY = """
version: 1
credentials:
  bearer: {hosts: ["*.example.com"], source: {env: SECRET}}
  header:
    hosts: [header.example.com]
    source: {env: SECRET}
    inject: {header: x-token, format: "token {secret}"}
  basic: {hosts: [basic.example.com], source: {env: SECRET}, inject: {basic: robot}}
  query: {hosts: [query.example.com], source: {env: SECRET}, inject: {query: key}}
allow:
  - {hosts: [header.example.com], credential: header}
  - {hosts: [basic.example.com], credential: basic}
  - {hosts: [query.example.com], credential: query}
  - {hosts: [anonymous.example.com], anonymous: true}
  - {hosts: ["*.example.com"], credential: bearer}
  - {hosts: ["http://bearer.example.com"]}
"""
OWN_IDENTITY = {"Authorization": "Bearer mine", "Cookie": "session=mine", "X-Api-Key": "mine"}


@pytest.fixture(scope="module")
def impostors(authority, tmp_path_factory):
    stranger = Authority(tmp_path_factory.mktemp("stranger"))
    contexts = {
        "untrusted": stranger.server_context("untrusted.example.com"),
        "expired": authority.server_context("expired.example.com", expired=True),
        "misnamed": authority.server_context("another.example.com", "127.0.0.1"),
    }
    with ExitStack() as stack:
        yield {name: stack.enter_context(Upstream(tls)) for name, tls in contexts.items()}


@pytest.fixture(scope="module")
def gateway(serve_for_module, tls_upstream, plain_upstream, impostors):
    names = ["bearer", "header", "basic", "query", "anonymous"]
    servers = dict.fromkeys(names, tls_upstream) | impostors
    routes = {f"{name}.example.com:443": server for name, server in servers.items()}
    routes["bearer.example.com:80"] = plain_upstream
    return serve_for_module(POLICY, routes=routes, environ={"SECRET": SECRET})


def sent(gateway, upstream, name, headers=(), query=""):
    path = new_path()
    answer = gateway.get(f"https://{name}.example.com{path}{query}", headers)
    assert answer.status == 200
    return upstream.seen(path)[0], answer


def test_secret_is_sent_as_a_bearer_token(lane):
    path = new_path()
    lane.get("api", path)
    assert lane.upstream.seen(path)[0].values("authorization") == [f"Bearer {SECRET}"]


def test_secret_is_sent_in_a_header_in_place_of_the_sandboxs(gateway, tls_upstream):
    request, answer = sent(gateway, tls_upstream, "header", {"X-Token": "mine"})
    assert request.values("x-token") == [f"token {SECRET}"]
    assert SECRET not in answer.json()["headers"]["x-token"]


def test_secret_is_sent_as_a_basic_password(gateway, tls_upstream):
    request, answer = sent(gateway, tls_upstream, "basic")
    encoded = base64.b64encode(f"robot:{SECRET}".encode()).decode()
    assert request.values("authorization") == [f"Basic {encoded}"]
    assert encoded[10:26].encode() not in answer.body


def test_secret_is_sent_in_the_query_in_place_of_the_sandboxs(gateway, tls_upstream):
    request, answer = sent(gateway, tls_upstream, "query", query="?a=1&key=mine&k%65y=too")
    assert parse_qs(request.target.partition("?")[2]) == {"a": ["1"], "key": [SECRET]}
    assert SECRET[:10].encode() not in answer.body


@pytest.mark.parametrize("name", ["header", "bearer", "anonymous"])
def test_sandbox_cannot_act_under_an_account_of_its_own(gateway, tls_upstream, name):
    request, _ = sent(gateway, tls_upstream, name, OWN_IDENTITY)
    assert "mine" not in str(request.headers)


def test_sandboxs_own_identity_is_dropped_on_a_rule_with_no_credential(lane):
    assert "mine" not in str(lane.get("open", "/", OWN_IDENTITY).json()["headers"])


def test_rule_with_no_credential_sends_none_even_to_the_credentials_host(lane):
    with lane.open("api") as client:
        assert "authorization" in client.request("GET", "/").json()["headers"]
        assert "authorization" not in client.request("GET", "/public/a").json()["headers"]


def test_placeholder_is_never_exchanged_for_the_secret(site):
    placeholder = site.gateway.env()["API_TOKEN"]
    for host in ["open.example.com", "api.example.com"]:
        path = new_path()
        headers = {"X-Note": placeholder}
        site.gateway.request("POST", f"https://{host}{path}", headers, placeholder.encode())
        [request] = site.seen(path)
        assert request.header("x-note") == request.body.decode() == placeholder != SECRET


def test_secret_does_not_go_to_the_same_name_over_plain_http(gateway):
    assert "authorization" not in gateway.get("http://bearer.example.com/").json()["headers"]
    with gateway.connect("bearer.example.com:443") as wire:
        assert wire.request("GET", "/").reason == "no_matching_rule"


@pytest.mark.parametrize("name", IMPOSTORS)
def test_upstream_that_cannot_prove_its_name_gets_nothing(gateway, impostors, name):
    answer = gateway.get(f"https://{name}.example.com/")
    assert (answer.status, answer.reason) == (502, "upstream_tls")
    assert impostors[name].wires
    assert not impostors[name].requests


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirect_goes_back_to_the_sandbox_and_is_judged_afresh(lane, site, status):
    landing = new_path()
    location = f"https://{lane.host('open')}{landing}"
    path = lane.upstream.answer(status=status, headers={"Location": location}, sized=True)
    answer = lane.get("api", path)
    assert (answer.status, answer.header("location")) == (status, location)
    assert not site.seen(landing)

    assert "authorization" not in lane.get("open", landing).json()["headers"]
    assert lane.get("denied", landing).reason == "no_matching_rule"


@pytest.mark.parametrize("method", ["TRACE", "trace"])
def test_trace_is_refused_on_a_credentialed_rule(lane, method):
    path = new_path()
    assert lane.request("api", method, path).reason is not None
    assert not lane.upstream.seen(path)
