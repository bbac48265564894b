"""Promises 1, 2 and 5 where they concern names and addresses.

All of it runs in a network namespace with no way out. Every address below is on its loopback.
"""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.e2e.kit.namespace import Namespace
from tests.e2e.kit.upstream import Upstream, new_path
from tests.e2e.kit.upstream_proxy import UpstreamProxy
from tests.e2e.kit.waiting import PATIENCE

PUBLIC, SILENT, PRIVATE, OTHER_PRIVATE = "11.0.0.1", "11.0.0.2", "10.1.0.1", "192.168.7.1"
NOT_PUBLIC = [PRIVATE, OTHER_PRIVATE, "100.64.0.1", "127.0.0.1", "::1", "fd00::1"]
PROXY_PORT, ADMIN_PORT = 3128, 9000
POLICY = f"""
version: 1
allow:
  - hosts: ["http://*.inner.example.com"]
    private: [10.1.0.0/16]
  - hosts: ["http://*.example.com", "*.example.com", "tcp://*.example.com:8000"]
  - hosts: ["http://*.own.example.com:{PROXY_PORT}", "http://*.own.example.com:{ADMIN_PORT}"]
    private: [127.0.0.0/8, 0.0.0.0/8]
  - hosts: ["http://{OTHER_PRIVATE}", "http://127.0.0.1:{ADMIN_PORT}"]
deny:
  - {{name: not-there, hosts: [11.0.0.9]}}
  - hosts: [denied.example.com]
"""


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    addresses = {PUBLIC, SILENT, *NOT_PUBLIC} - {"127.0.0.1", "::1"}
    with Namespace(tmp_path_factory.mktemp("namespace"), addresses) as namespace:
        yield namespace


@pytest.fixture(scope="module")
def servers(namespace, authority):
    """Plain HTTP on port 80, by address. The public address also has TLS on 443."""
    with ExitStack() as stack:
        tls = authority.server_context("*.example.com")
        stack.enter_context(Upstream(tls, PUBLIC, 443, namespace))
        yield {
            address: stack.enter_context(Upstream(None, address, 80, namespace))
            for address in [PUBLIC, *NOT_PUBLIC]
        }


@pytest.fixture(scope="module")
def gateway(serve_for_module, namespace, servers):
    args = ["--listen", f"0.0.0.0:{PROXY_PORT}", "--admin-listen", f"127.0.0.1:{ADMIN_PORT}"]
    return serve_for_module(POLICY, namespace=namespace, args=args)


@pytest.fixture
def dns(namespace):
    return namespace.dns


@pytest.fixture
def name():
    """One that no pooled connection or cache knows."""
    return f"{new_path()[1:]}.example.com"


def connections(servers):
    return {address: len(server.wires) for address, server in servers.items()}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_allowed_name_is_resolved_once_and_that_address_is_dialled(gateway, dns, name, scheme):
    dns.add(name, PUBLIC, afterwards=[PRIVATE])
    assert gateway.get(f"{scheme}://{name}/").status == 200
    assert dns.lookups(name) == 1
    assert gateway.row(host=name)["address"].startswith(PUBLIC)


def test_name_that_turns_private_is_never_dialled_there(gateway, dns, name, servers):
    dns.add(name, PUBLIC, afterwards=[PRIVATE])
    before = len(servers[PRIVATE].wires)
    path = servers[PUBLIC].reply(b"HTTP/1.1 200 OK\r\n\r\n", close=True)
    assert gateway.get(f"http://{name}{path}").status == 200
    # The checked answer is kept for a while, and the next one is checked in its turn.
    again = gateway.get(f"http://{name}/")
    assert (again.status, again.reason) in [(200, None), (403, "address_not_public")]
    assert len(servers[PRIVATE].wires) == before


@pytest.mark.parametrize(
    "url",
    [
        "http://stranger.example.net/",
        "https://stranger.example.net/",
        "http://denied.example.com/",
        "https://Denied.Example.Com./",
        "http://wrong-port.example.com:81/",
        "https://bad-path.example.com/../x",
    ],
)
def test_denied_name_is_never_looked_up(gateway, dns, url):
    before = dns.queries.copy()
    assert gateway.get(url).status in (400, 403)
    assert dns.queries == before


def test_connect_and_handshake_alone_look_nothing_up(gateway, dns, name):
    dns.add(name, PUBLIC)
    with gateway.open(f"https://{name}") as wire:
        assert wire.request("GET", "/../x").reason == "malformed_request"
    assert dns.lookups(name) == 0


def test_name_is_not_looked_up_before_the_record_is_stored(serve, namespace, dns, name):
    gateway = serve(POLICY, namespace=namespace)
    with closing(sqlite3.connect(gateway.state / "gateway.db", timeout=PATIENCE)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert gateway.get(f"http://{name}/").reason == "audit_unavailable"
    assert dns.lookups(name) == 0


def test_allowed_name_that_does_not_resolve_is_refused(gateway, dns, name):
    answer = gateway.get(f"https://{name}/")
    assert (answer.status, answer.reason) == (502, "upstream_unreachable")
    assert dns.lookups(name) == 1


def test_lookup_that_gets_no_answer_is_recorded_as_a_time_out(serve, namespace, dns, name):
    gateway = serve(POLICY, namespace=namespace, environ={"RES_OPTIONS": "timeout:2"})
    dns.unanswered.add(name)
    answer = gateway.get(f"https://{name}/")
    assert f"the DNS lookup of {name} timed out" in answer.body.decode()
    assert (answer.status, gateway.row(host=name)["reason"]) == (504, "upstream_timeout")


@pytest.mark.parametrize(
    "addresses",
    [
        *([address] for address in NOT_PUBLIC),
        ["0.0.0.0"],
        [f"::ffff:{PRIVATE}"],
        [f"64:ff9b::{PRIVATE}"],
        [PUBLIC, PRIVATE],
        [PRIVATE, PUBLIC],
        [PUBLIC, "fd00::1"],
    ],
    ids=" ".join,
)
def test_name_with_any_private_address_is_never_dialled(gateway, dns, name, servers, addresses):
    dns.add(name, *addresses)
    before = connections(servers)
    answer = gateway.get(f"http://{name}/")
    assert (answer.status, answer.reason) == (403, "address_not_public")
    assert connections(servers) == before


@pytest.mark.parametrize(
    "addresses", [["11.0.0.9"], [PUBLIC, "11.0.0.9"], ["64:ff9b::11.0.0.9"]], ids=" ".join
)
def test_a_deny_rule_on_an_address_covers_its_names(gateway, dns, name, servers, addresses):
    dns.add(name, *addresses)
    before = connections(servers)
    answer = gateway.get(f"http://{name}/")
    assert (answer.status, answer.reason) == (403, "denied_by_rule")
    row = gateway.row(host=name)
    assert (row["decision"], row["reason"]) == ("deny", "denied_by_rule")
    assert "not-there" in str(row)
    with gateway.dial(f"{name}:8000") as wire:
        assert wire.request("CONNECT", f"{name}:8000").reason == "denied_by_rule"
    assert connections(servers) == before


def test_tunnel_to_a_private_address_is_refused_and_recorded_as_denied(gateway, dns, name):
    dns.add(name, PRIVATE)
    with gateway.dial(f"{name}:8000") as wire:
        assert wire.request("CONNECT", f"{name}:8000").reason == "address_not_public"
    row = gateway.row(host=name)
    assert (row["decision"], row["reason"]) == ("deny", "address_not_public")


def test_private_permits_its_own_ranges_and_no_others(gateway, dns):
    dns.add("near.inner.example.com", PRIVATE)
    dns.add("far.inner.example.com", OTHER_PRIVATE)
    assert gateway.get("http://near.inner.example.com/").status == 200
    assert gateway.get("http://far.inner.example.com/").reason == "address_not_public"


def test_pooled_connection_to_a_private_address_serves_no_other_rule(
    serve, namespace, servers, dns, name
):
    policy = f"""
    version: 1
    allow:
      - {{hosts: ["http://{name}"], paths: [/inner], private: [10.1.0.0/16]}}
      - {{hosts: ["http://{name}"]}}
    """
    dns.add(name, PRIVATE)
    gateway = serve(policy, namespace=namespace)
    assert gateway.get(f"http://{name}/inner").status == 200
    assert gateway.get(f"http://{name}/outer").reason == "address_not_public"


def test_address_in_a_rule_permits_itself(gateway):
    assert gateway.get(f"http://{OTHER_PRIVATE}/").status == 200
    assert gateway.get(f"http://{PRIVATE}/").reason == "no_matching_rule"


def test_next_address_is_tried_when_one_refuses(gateway, dns, name):
    dns.add(name, SILENT, PUBLIC)
    assert gateway.get(f"http://{name}/").status == 200


@pytest.mark.parametrize(
    ("address", "port"),
    [
        ("127.0.0.1", ADMIN_PORT),
        ("0.0.0.0", ADMIN_PORT),
        ("::ffff:127.0.0.1", ADMIN_PORT),
        ("127.0.0.1", PROXY_PORT),
        ("127.0.0.9", PROXY_PORT),
        (PUBLIC, PROXY_PORT),
    ],
)
def test_own_listeners_are_never_dialled(gateway, dns, name, address, port):
    name = name.replace(".", ".own.", 1)
    dns.add(name, address)
    assert gateway.get(f"http://{name}:{port}/metrics").reason == "address_not_public"


def test_own_listener_is_not_dialled_even_if_a_rule_names_its_address(gateway):
    assert gateway.get(f"http://127.0.0.1:{ADMIN_PORT}/metrics").reason == "address_not_public"


def test_upstream_proxy_is_asked_for_the_checked_address(serve, namespace, servers, dns, name):
    dns.add(name, PUBLIC, afterwards=[PRIVATE])
    dns.add("private.example.com", PRIVATE)
    with UpstreamProxy(network=namespace) as proxy:
        url = f"http://robot:p%40ss@127.0.0.1:{proxy.port}"
        gateway = serve(POLICY, namespace=namespace, args=["--upstream-proxy", url])
        echoed = gateway.get(f"https://{name}/").json()["headers"]
        assert gateway.get("https://private.example.com/").reason == "address_not_public"
    [asked] = proxy.requests
    assert (asked.method, asked.target) == ("CONNECT", f"{PUBLIC}:443")
    assert asked.header("proxy-authorization") == "Basic cm9ib3Q6cEBzcw=="
    assert echoed == {"host": name}


def test_upstream_proxy_that_resolves_is_asked_for_the_name(serve, namespace, servers, dns, name):
    with UpstreamProxy({f"{name}:443": (PUBLIC, 443)}, network=namespace) as proxy:
        args = ["--upstream-proxy", f"http://127.0.0.1:{proxy.port}", "--upstream-proxy-resolves"]
        gateway = serve(POLICY, namespace=namespace, args=args)
        assert gateway.get(f"https://{name}/").status == 200
        assert gateway.get("https://denied.example.com/").reason == "denied_by_rule"
    assert [request.target for request in proxy.requests] == [f"{name}:443"]
    assert dns.lookups(name) == 0
